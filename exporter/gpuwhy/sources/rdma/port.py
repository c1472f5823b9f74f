"""Reads one port."""

import os
import re
from collections.abc import Iterable
from dataclasses import replace

from gpuwhy.model.metric import Breakdown, known
from gpuwhy.model.rdma import Port, PortType
from gpuwhy.sources.parsing import scaled
from gpuwhy.sources.probe import Probe, list_folder
from gpuwhy.sources.rdma import counters

DOWN, ACTIVE = 1, 4


def read_port(probe: Probe, folder: str, device: str, number: str, was_active: bool) -> Port:
    link_layer = (probe.text(f"{folder}/link_layer") or "").lower()
    netdev = _netdev(probe, folder)
    members = (probe.text(f"{probe.roots.sysfs}/class/net/{netdev}/bonding/slaves") or netdev) if netdev else ""
    port = Port(
        device=device,
        port=number,
        type=PortType(
            link_layer=link_layer if link_layer in ("infiniband", "ethernet") else "other",
            netdev=netdev,
        ),
        interfaces=tuple(members.split()),
        state=parse_state(probe.text(f"{folder}/state")),
        physical_state=parse_state(probe.text(f"{folder}/phys_state")),
    )
    if port.state == DOWN and not was_active:  # uncabled
        return port
    if not (os.path.isdir(f"{folder}/counters") or os.path.isdir(f"{folder}/hw_counters")):
        probe.report(folder, "no counters; in a container, mount the host's /sys and set --path.sysfs")
    port = replace(port, speed_bytes_per_second=parse_rate(probe.text(f"{folder}/rate")))
    return _with_counters(port, _Counters(probe, folder), is_ethernet=link_layer == "ethernet")


class _Counters:
    """Reads each file once: every standard counter is a firmware command."""

    def __init__(self, probe: Probe, folder: str) -> None:
        self._probe, self._folder = probe, folder
        self._present = {
            f"{kind}/{name}" for kind in ("counters", "hw_counters") for name in list_folder(f"{folder}/{kind}")
        }
        self._counts: dict[str, int | None] = {}

    def get(self, file: str) -> int | None:
        if file in self._present and file not in self._counts:
            # Each read of an unsupported counter is also a line in the kernel's log.
            self._counts[file] = self._probe.count(f"{self._folder}/{file}", ask_again=False)
        return self._counts.get(file)

    def by_name(self, files: Iterable[str]) -> Breakdown:
        return known(**{file.partition("/")[2]: self.get(file) for file in files})

    def total(self, files: Iterable[str]) -> float | None:
        """Only if all parts that exist can be read, since the sum would otherwise fall, and later jump."""
        counts = [self.get(file) for file in files if file in self._present]
        return sum(filter(None, counts)) if counts and None not in counts else None

    def traffic(self, standard: dict[str, str], unit: int, own: dict[str, tuple[str, ...]]) -> Breakdown:
        counts = {direction: scaled(self.get(file), unit) for direction, file in standard.items()}
        return known(**counts) or known(**{direction: self.total(files) for direction, files in own.items()})


def _with_counters(port: Port, counts: _Counters, is_ethernet: bool) -> Port:
    link_errors = {} if is_ethernet else counters.LINK_ERROR_BITS
    full = [file for file, bits in (counters.BITS | link_errors).items() if counts.get(file) == 2**bits - 1]
    return replace(
        port,
        bytes_total=counts.traffic(counters.WORDS, counters.WORD_BYTES, counters.OWN_BYTES),
        packets_total=counts.traffic(counters.PACKETS, 1, counters.OWN_PACKETS),
        loss_events_total=counts.by_name(counters.LOSS + (counters.ETHERNET_LOSS if is_ethernet else ())),
        congestion_events_total=counts.by_name(counters.CONGESTION),
        transmit_wait_ticks_total=counts.get(counters.TRANSMIT_WAIT),
        out_of_buffer_events_total=counts.total(counters.NO_BUFFER),
        retries_exhausted_total=counts.total(counters.GAVE_UP),
        link_errors_total=counts.by_name(link_errors),
        link_downs_total=counts.get(counters.LINK_DOWNS),
        saturated_info=dict.fromkeys(counts.by_name(full), 1),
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
