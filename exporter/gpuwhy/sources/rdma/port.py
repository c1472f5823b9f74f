"""Reads one RDMA port: https://www.kernel.org/doc/Documentation/ABI/stable/sysfs-class-infiniband"""

import os
import re
from collections.abc import Iterable

from gpuwhy.model.metric import Breakdown, known
from gpuwhy.model.rdma import Port, PortType
from gpuwhy.sources.host_reader import HostReader, list_folder
from gpuwhy.sources.parsing import scaled
from gpuwhy.sources.rdma import counters

DOWN, ACTIVE = 1, 4
_KINDS = ("counters", "hw_counters")


def read_port(reader: HostReader, folder: str, device: str, number: str, was_active: bool) -> Port:
    """Returns a port's state and counters. `was_active` says whether gpuwhy has ever seen the port active.

    A port that is down and never was active counts as uncabled, and its counters and speed are not read.
    """
    link_layer = (reader.text(f"{folder}/link_layer") or "").lower()
    netdev = _netdev(reader, folder)
    members = (reader.text(f"{reader.roots.sysfs}/class/net/{netdev}/bonding/slaves") or netdev) if netdev else ""
    state = parse_state(reader.text(f"{folder}/state"))
    is_uncabled = state == DOWN and not was_active
    losses, link_errors = counters.of_link_layer(link_layer)
    counts = _Counts() if is_uncabled else _read_counts(reader, folder, counters.ON_ANY_LINK.union(losses, link_errors))
    traffic = (*counters.PACKETS.values(), *counters.OWN_PACKETS["receive"])
    unseen = [what for what, files in (("traffic", traffic), ("loss", losses)) if counts.keys().isdisjoint(files)]
    # A port that was never active has no link to lose.
    has_had_a_link = state is not None and (state == ACTIVE or was_active)
    return Port(
        device=device,
        port=number,
        type=PortType(link_layer=link_layer if link_layer in ("infiniband", "ethernet") else "other", netdev=netdev),
        interfaces=tuple(members.split()),
        state=state,
        physical_state=parse_state(reader.text(f"{folder}/phys_state")),
        link_lost=state != ACTIVE if has_had_a_link else None,
        speed_bytes_per_second=None if is_uncabled else parse_rate(reader.text(f"{folder}/rate")),
        bytes_total=counts.traffic(counters.WORDS, counters.WORD_BYTES, counters.OWN_BYTES),
        packets_total=counts.traffic(counters.PACKETS, 1, counters.OWN_PACKETS),
        loss_events_total=counts.by_name(losses),
        congestion_events_total=counts.by_name(counters.CONGESTION),
        transmit_wait_ticks_total=counts.get(counters.TRANSMIT_WAIT),
        out_of_buffer_events_total=counts.total(counters.NO_BUFFER),
        retries_exhausted_total=counts.total(counters.GAVE_UP),
        link_errors_total=counts.by_name(link_errors),
        link_downs_total=counts.get(counters.LINK_DOWNS),
        blind_spot_info=dict.fromkeys(unseen if state == ACTIVE else (), 1),
        saturated_info=dict.fromkeys(counts.by_name(counts.saturated()), 1),
    )


class _Counts(dict[str, int | None]):
    def by_name(self, files: Iterable[str]) -> Breakdown:
        """Returns the known values of these files, under their names without the folder."""
        return {file.partition("/")[2]: count for file in files if (count := self.get(file)) is not None}

    def total(self, files: Iterable[str]) -> float | None:
        """Sums those of the files that exist, or returns None if there are none or one cannot be read.

        A sum that lacks a part would fall and later jump.
        """
        counts = [self[file] for file in files if file in self]
        return sum(filter(None, counts)) if counts and None not in counts else None

    def traffic(self, standard: dict[str, str], unit: int, own: dict[str, tuple[str, ...]]) -> Breakdown:
        """Returns totals by direction: the standard counters times `unit`, or else the driver's own counters."""
        counts = {direction: scaled(self.get(file), unit) for direction, file in standard.items()}
        return known(**counts) or known(**{direction: self.total(files) for direction, files in own.items()})

    def saturated(self) -> list[str]:
        """Returns the files whose counters have stopped at their maximum."""
        return [file for file, bits in counters.BITS.items() if self.get(file) == 2**bits - 1]


def _read_counts(reader: HostReader, folder: str, wanted: frozenset[str]) -> _Counts:
    """Reads each wanted counter once and no others, because every read of a standard one is a firmware command."""
    files = [f"{kind}/{name}" for kind in _KINDS for name in list_folder(f"{folder}/{kind}")]
    if not files and not any(os.path.isdir(f"{folder}/{kind}") for kind in _KINDS):
        reader.report(folder, "no counters; in a container, mount the host's /sys and set --path.sysfs")
    # An unsupported counter is retried only seldom, because each attempt adds a line to the kernel's log.
    return _Counts({file: reader.count(f"{folder}/{file}", ask_again=False) for file in files if file in wanted})


def _netdev(reader: HostReader, port_folder: str) -> str:
    """Returns the name of the port's network interface, or an empty string if there is none or it is ambiguous."""
    if name := reader.text(f"{port_folder}/gid_attrs/ndevs/0"):
        return name
    names = list_folder(f"{port_folder}/../../device/net")
    return names[0] if len(names) == 1 else ""


def parse_state(text: str | None) -> int | None:
    match = re.match(r"(\d{1,2}):", text or "", re.ASCII)
    return int(match[1]) if match else None


def parse_rate(text: str | None) -> float | None:
    """Converts a rate such as `400 Gb/sec (4X NDR)` to bytes per second. A rate of 0 gives None."""
    match = re.match(r"(\d{1,5}(?:\.\d+)?) Gb/sec", text or "", re.ASCII)
    return (float(match[1]) * 1e9 / 8 or None) if match else None
