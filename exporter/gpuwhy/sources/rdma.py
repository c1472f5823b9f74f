"""/sys/class/infiniband, for InfiniBand and RoCE ports."""

import re
from collections.abc import Iterable

from gpuwhy.model.metric import Breakdown, known
from gpuwhy.model.rdma import Port, Ports, PortType
from gpuwhy.sources.parsing import scaled
from gpuwhy.sources.probe import Probe, SourceAbsentError, list_folder

WORD_BYTES = 4  # the data counters' unit, whatever the number of lanes

_LOSS = (
    "counters/port_rcv_errors",
    "counters/port_xmit_discards",
    "hw_counters/packet_seq_err",
    "hw_counters/implied_nak_seq_err",
    "hw_counters/local_ack_timeout_err",
    "hw_counters/roce_adp_retrans",
    "hw_counters/duplicate_request",
    "hw_counters/rx_icrc_encapsulated",
)
# On InfiniBand, adaptive routing reorders packets without losing any.
_ETHERNET_LOSS = ("hw_counters/out_of_sequence",)
_CONGESTION = (
    "hw_counters/np_ecn_marked_roce_packets",
    "hw_counters/np_cnp_sent",
    "hw_counters/rp_cnp_handled",
)
# These stop at their maximum instead of wrapping. The data counters are this narrow only on old adapters.
_BITS = {
    "counters/link_downed": 8,
    "counters/port_rcv_errors": 16,
    "counters/port_xmit_discards": 16,
    "counters/port_xmit_wait": 32,
    "counters/port_rcv_data": 32,
    "counters/port_xmit_data": 32,
    "counters/port_rcv_packets": 32,
    "counters/port_xmit_packets": 32,
}


def read(probe: Probe) -> Ports:
    base = f"{probe.roots.sysfs}/class/infiniband"
    names = {
        f"{base}/{device}/ports/{port}": (device, port)
        for device in list_folder(base)
        for port in list_folder(f"{base}/{device}/ports")
    }
    if not names:
        raise SourceAbsentError("no RDMA device")
    ports = probe.each(names, lambda folder: _port(probe, folder, *names[folder]))
    return Ports(ports=tuple(ports.values()))


def _port(probe: Probe, folder: str, device: str, port: str) -> Port:
    link_layer = (probe.text(f"{folder}/link_layer") or "").lower()
    loss = _LOSS + (_ETHERNET_LOSS if link_layer == "ethernet" else ())
    files = dict.fromkeys((*_BITS, *loss, *_CONGESTION, "hw_counters/out_of_buffer"))
    # Each read of an unsupported counter is a failed firmware command and a line in the kernel log.
    counts = known(**{file: probe.count(f"{folder}/{file}", ask_again=False) for file in files})
    if not counts:
        probe.report(folder, "no counters; in a container, mount the host's /sys and set --path.sysfs")

    def by_event(files: Iterable[str]) -> Breakdown:
        return {file.partition("/")[2]: counts[file] for file in files if file in counts}

    return Port(
        device=device,
        port=port,
        type=PortType(
            link_layer=link_layer if link_layer in ("infiniband", "ethernet") else "other",
            netdev=_netdev(probe, folder),
        ),
        state=parse_state(probe.text(f"{folder}/state")),
        physical_state=parse_state(probe.text(f"{folder}/phys_state")),
        speed_bytes_per_second=parse_rate(probe.text(f"{folder}/rate")),
        bytes_total=known(
            receive=scaled(counts.get("counters/port_rcv_data"), WORD_BYTES),
            transmit=scaled(counts.get("counters/port_xmit_data"), WORD_BYTES),
        ),
        packets_total=known(
            receive=counts.get("counters/port_rcv_packets"), transmit=counts.get("counters/port_xmit_packets")
        ),
        loss_events_total=by_event(loss),
        congestion_events_total=by_event(_CONGESTION),
        transmit_wait_ticks_total=counts.get("counters/port_xmit_wait"),
        out_of_buffer_events_total=counts.get("hw_counters/out_of_buffer"),
        link_downs_total=counts.get("counters/link_downed"),
        saturated_counters=sum(counts.get(file) == 2**bits - 1 for file, bits in _BITS.items()) if counts else None,
    )


def _netdev(probe: Probe, port_folder: str) -> str:
    if name := probe.text(f"{port_folder}/gid_attrs/ndevs/0"):
        return name
    names = list_folder(f"{port_folder}/../../device/net")
    return names[0] if len(names) == 1 else ""


def parse_state(text: str | None) -> int | None:
    """`4: ACTIVE`"""
    match = re.match(r"(\d{1,2}):", text or "", re.ASCII)
    return int(match[1]) if match else None


def parse_rate(text: str | None) -> float | None:
    """`400 Gb/sec (4X NDR)`, as bytes per second."""
    match = re.match(r"(\d{1,5}(?:\.\d+)?) Gb/sec", text or "", re.ASCII)
    return float(match[1]) * 1e9 / 8 or None if match else None
