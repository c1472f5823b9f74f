"""Defines the readings of RDMA ports, such as those of InfiniBand and RoCE."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record


@dataclass(frozen=True, kw_only=True)
class PortId(Record):
    prefix = "rdma"
    device: Annotated[str, Label()]
    port: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class PortType(Record):
    prefix = "rdma"
    link_layer: Annotated[str, Label()]
    netdev: Annotated[str, Label()]
    info: Annotated[int, Gauge("The link layer (`ethernet` is RoCE or iWARP) and interface. Always 1.")] = 1


@dataclass(frozen=True, kw_only=True)
class Port(PortId):
    type: PortType | None = None
    interfaces: tuple[str, ...] = ()
    """Names the port's network interface, or the members of its bond."""
    state: Annotated[int | None, Gauge("Port state: 1 down, 2 init, 3 armed, 4 active.")] = None
    physical_state: Annotated[
        int | None, Gauge("Physical state: 2 polling, 3 disabled, 5 link up, 6 error recovery.")
    ] = None
    speed_bytes_per_second: Annotated[float | None, Gauge("Link rate, each way.")] = None
    bytes_total: Annotated[Breakdown, Counter("Bytes received and transmitted.", by="direction")] = field(
        default_factory=dict
    )
    packets_total: Annotated[Breakdown, Counter("Packets received and transmitted.", by="direction")] = field(
        default_factory=dict
    )
    loss_events_total: Annotated[
        Breakdown, Counter("Drops and retransmissions, by the driver's counter.", by="event", wraps_at=2**32)
    ] = field(default_factory=dict)
    congestion_events_total: Annotated[
        Breakdown, Counter("ECN marks and congestion notifications, by the driver's counter.", by="event")
    ] = field(default_factory=dict)
    transmit_wait_ticks_total: Annotated[
        float | None, Counter("Hardware ticks with data to send but no credit: InfiniBand's congestion.")
    ] = None
    out_of_buffer_events_total: Annotated[
        float | None, Counter("Packets for which the application had posted no buffer.", wraps_at=2**32)
    ] = None
    link_errors_total: Annotated[
        Breakdown, Counter("Signs of a bad InfiniBand cable or port, by the driver's counter.", by="event")
    ] = field(default_factory=dict)
    link_downs_total: Annotated[float | None, Counter("Times the link went down.")] = None
    retries_exhausted_total: Annotated[
        float | None, Counter("Times a connection gave up on its peer.", wraps_at=2**32)
    ] = None
    link_lost: Annotated[
        bool | None, Gauge("1 if the port is no longer active. No series for a port that never was.")
    ] = None
    blind_spot_info: Annotated[
        Breakdown, Gauge("1 if gpuwhy knows no counter of this active port for its `traffic` or its `loss`.", by="what")
    ] = field(default_factory=dict)
    saturated_info: Annotated[
        Breakdown, Gauge("1 for a counter stuck at its maximum, which hides further events until cleared.", by="event")
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Ports(Record):
    prefix = "rdma"
    ports: tuple[Port, ...]
    missing_ports: Annotated[int | None, Gauge("Active ports fewer than `network.expected_rdma_ports`.")] = None
