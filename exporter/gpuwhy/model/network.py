"""Defines the readings of network interfaces, of TCP and of the latency probes."""

from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Distribution, Gauge, Histogram, Label, Record


@dataclass(frozen=True, kw_only=True)
class InterfaceId(Record):
    prefix = "network"
    device: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Interface(InterfaceId):
    bytes_total: Annotated[Breakdown, Counter("Bytes through the kernel's stack; no RDMA.", by="direction")]
    packets_total: Annotated[Breakdown, Counter("Packets received and transmitted intact.", by="direction")]
    lost_packets_total: Annotated[
        Breakdown, Counter("Packets lost at the interface. Unwanted protocols are not loss.", by="reason")
    ]


@dataclass(frozen=True, kw_only=True)
class Interfaces(Record):
    interfaces: tuple[Interface, ...]


@dataclass(frozen=True, kw_only=True)
class LinkType(Record):
    prefix = "network"
    link_layer: Annotated[str, Label()]
    info: Annotated[int, Gauge("The link layer: `ethernet`, `infiniband` or `other`. Always 1.")] = 1


@dataclass(frozen=True, kw_only=True)
class Link(InterfaceId):
    type: LinkType | None = None
    up: Annotated[bool | None, Gauge("1 if the link is up.")] = None
    speed_bytes_per_second: Annotated[float | None, Gauge("Link speed, each way.")] = None
    mtu_bytes: Annotated[int | None, Gauge("Maximum transmission unit.")] = None
    bond_members_down: Annotated[int | None, Gauge("How many members of this bond have no link.")] = None


@dataclass(frozen=True, kw_only=True)
class Links(Record):
    links: tuple[Link, ...]


@dataclass(frozen=True, kw_only=True)
class Nic(InterfaceId):
    pause_seconds_total: Annotated[
        Breakdown,
        Counter("Pause (PFC) time over all priorities. `receive`: the switch held this host up.", by="direction"),
    ]
    pause_frames_total: Annotated[Breakdown, Counter("Pause frames received and transmitted.", by="direction")]
    discards_total: Annotated[
        Breakdown, Counter("Packets that the adapter had no room for, by the driver's counter.", by="event")
    ]


@dataclass(frozen=True, kw_only=True)
class Nics(Record):
    nics: tuple[Nic, ...]


@dataclass(frozen=True, kw_only=True)
class Tcp(Record):
    prefix = "tcp"
    segments_total: Annotated[
        Breakdown,
        Counter("Segments in the host's network namespace, without retransmissions.", by="direction"),
    ]
    retransmitted_segments_total: Annotated[int | None, Counter("Segments sent again.")]


@dataclass(frozen=True, kw_only=True)
class TargetId(Record):
    prefix = "probe"
    target: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Target(TargetId):
    resolved: Annotated[bool, Gauge("0 while the target's name has no address.")]
    method_info: Annotated[dict[str, float], Gauge("How it is probed: `icmp` or `tcp`. Always 1.", by="method")]
    sent_total: Annotated[int, Counter("Probes sent, one a second.")]
    lost_total: Annotated[int, Counter("Probes without an answer in 0.9 s.")]
    round_trip_seconds: Annotated[Distribution, Histogram("Round-trip time of the answered probes.")]


@dataclass(frozen=True, kw_only=True)
class Targets(Record):
    targets: tuple[Target, ...]
