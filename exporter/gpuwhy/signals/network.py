"""Declares and derives the gauges of network interfaces, TCP, RDMA ports and probed targets."""

from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Gauge, Record, known
from gpuwhy.model.network import Interface, InterfaceId, Interfaces, Links, Nics, TargetId, Targets, Tcp
from gpuwhy.model.rdma import Port, PortId, Ports
from gpuwhy.model.window import Window
from gpuwhy.settings.config import Config
from gpuwhy.signals.series import Series, each_series, quotient, share, total


@dataclass(frozen=True, kw_only=True)
class InterfaceSignals(InterfaceId):
    bytes_per_second: Annotated[Breakdown, Gauge("Throughput.", by="direction")]
    utilization_ratio: Annotated[Breakdown, Gauge("Throughput against link speed.", by="direction")]
    packets_per_second: Annotated[float | None, Gauge("Packets a second, both ways, including lost ones.")]
    packet_loss_ratio: Annotated[float | None, Gauge("Lost share of those packets. Absent without traffic.")]


@dataclass(frozen=True, kw_only=True)
class NicSignals(InterfaceId):
    pause_ratio: Annotated[
        Breakdown,
        Gauge("Share of the window under pause (PFC), added over priorities and capped at 1.", by="direction"),
    ]


@dataclass(frozen=True, kw_only=True)
class TcpSignals(Record):
    prefix = "tcp"
    sent_segments_per_second: Annotated[float | None, Gauge("Segments sent a second, including retransmissions.")]
    retransmit_ratio: Annotated[float | None, Gauge("Retransmitted share of those segments. Absent without traffic.")]


@dataclass(frozen=True, kw_only=True)
class PortSignals(PortId):
    bytes_per_second: Annotated[Breakdown, Gauge("Throughput.", by="direction")]
    utilization_ratio: Annotated[Breakdown, Gauge("Throughput against link rate.", by="direction")]
    loss_events_per_second: Annotated[
        float | None, Gauge("Drops and retransmissions a second. One lost packet can raise several.")
    ]
    congestion_events_per_second: Annotated[float | None, Gauge("ECN marks and congestion notifications a second.")]
    congestion_ratio: Annotated[float | None, Gauge("The same for each packet, capped at 1. Absent without traffic.")]
    loss_ratio: Annotated[
        float | None,
        Gauge("Drops and retransmissions for each packet, both ways, capped at 1. Absent without traffic."),
    ]
    packets_per_second: float | None = None


def interface_signals(window: Window) -> tuple[InterfaceSignals, ...]:
    links = window.latest(Links)
    speeds = {link.device: link.speed_bytes_per_second for link in links.links} if links else {}
    all_series = each_series(window.samples(Interfaces), lambda reading: reading.interfaces)
    return tuple(_interface(series, speeds.get(series.latest.device)) for series in all_series)


def _interface(series: Series[Interface], speed: float | None) -> InterfaceSignals:
    throughput = series.rates(lambda interface: interface.bytes_total)
    losses = series.rates(lambda interface: interface.lost_packets_total)
    # Some drivers count one overflow under both names.
    lost = sum(losses.values()) - min(losses.get("receive_missed", 0), losses.get("receive_overrun", 0))
    intact = total(series.rates(lambda interface: interface.packets_total))
    packets = None if intact is None else intact + lost
    return InterfaceSignals(
        device=series.latest.device,
        bytes_per_second=throughput,
        utilization_ratio=_link_utilization(throughput, speed),
        packets_per_second=packets,
        packet_loss_ratio=share(lost, packets),
    )


def nic_signals(window: Window) -> tuple[NicSignals, ...]:
    return tuple(
        NicSignals(
            device=series.latest.device,
            pause_ratio={
                name: min(rate, 1) for name, rate in series.rates(lambda nic: nic.pause_seconds_total).items()
            },
        )
        for series in each_series(window.samples(Nics), lambda reading: reading.nics)
    )


def tcp_signals(window: Window) -> TcpSignals:
    series = Series(window.samples(Tcp))
    first_time = series.rate(lambda tcp: tcp.segments_total.get("transmit"))
    again = series.rate(lambda tcp: tcp.retransmitted_segments_total)
    sent = None if first_time is None or again is None else first_time + again
    return TcpSignals(sent_segments_per_second=sent, retransmit_ratio=share(again, sent))


def port_signals(window: Window) -> tuple[PortSignals, ...]:
    return tuple(map(_port, each_series(window.samples(Ports), lambda reading: reading.ports)))


def _port(series: Series[Port]) -> PortSignals:
    # A counter that is stuck at its maximum is flat, which proves nothing.
    stuck = series.latest.saturated_info.keys()
    is_blind = bool(stuck & {"port_rcv_data", "port_xmit_data"})
    throughput = {} if is_blind else series.rates(lambda port: port.bytes_total)
    loss = total(series.rates(lambda port: port.loss_events_total))
    if not loss and stuck & series.latest.loss_events_total.keys():
        loss = None
    congestion = total(series.rates(lambda port: port.congestion_events_total))
    packets = total(series.rates(lambda port: port.packets_total))
    return PortSignals(
        device=series.latest.device,
        port=series.latest.port,
        bytes_per_second=throughput,
        utilization_ratio=_link_utilization(throughput, series.latest.speed_bytes_per_second),
        loss_events_per_second=loss,
        congestion_events_per_second=congestion,
        congestion_ratio=share(congestion, packets),
        loss_ratio=share(loss, packets),
        packets_per_second=packets,
    )


def _link_utilization(throughput: Breakdown, speed: float | None) -> Breakdown:
    """Returns the throughput in each direction as a share of the link's speed, if that speed is credible."""
    # Virtual adapters often state a speed that they far exceed; that is no limit to compare with.
    if speed and max(throughput.values(), default=0) > 1.1 * speed:
        return {}
    return known(**{direction: share(rate, speed) for direction, rate in throughput.items()})


@dataclass(frozen=True, kw_only=True)
class TargetSignals(TargetId):
    loss_ratio: Annotated[float | None, Gauge("Share of the window's probes that got no answer.")]
    mean_round_trip_seconds: Annotated[float | None, Gauge("The mean over the window's answered probes.")]
    objective_seconds: Annotated[float, Gauge("The limit for that mean, from the config.")]


def target_signals(window: Window, config: Config) -> tuple[TargetSignals, ...]:
    objectives = {name: target.objective for name, target in config.probes.targets.items()}
    return tuple(
        TargetSignals(
            target=series.latest.target,
            loss_ratio=share(series.rate(lambda each: each.lost_total), series.rate(lambda each: each.sent_total)),
            mean_round_trip_seconds=quotient(
                series.rate(lambda each: each.round_trip_seconds.total),
                series.rate(lambda each: each.round_trip_seconds.count),
            ),
            objective_seconds=objectives.get(series.latest.target) or config.thresholds.round_trip,
        )
        for series in each_series(window.samples(Targets), lambda reading: reading.targets)
    )
