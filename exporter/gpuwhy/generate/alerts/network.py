"""Defines the alerts on packet loss, RDMA congestion, latency probes and the MTU."""

from collections.abc import Iterator

from gpuwhy.generate.alerts.rule import HOST, PERCENT, SAME_GPU, SAME_HOST, Queries, Rule, number
from gpuwhy.model import caveats
from gpuwhy.settings.config import Config, Role, Severity
from gpuwhy.settings.quantities import format_ratio

_SAME_INTERFACE = "on (job, instance, device)"
# Congestion marks count only on an RDMA port that uses at least this share of its speed.
_BUSY_PORT_RATIO = 0.01


def rules(config: Config) -> Iterator[Rule]:
    yield from _loss(config)
    yield from _congestion(config)
    yield from _probes(config)
    yield _mtu(config)


def _loss(config: Config) -> Iterator[Rule]:
    limits, query = config.thresholds, Queries(config)
    enough = f">= {number(limits.network_min_packets_per_second)}"
    yield Rule(
        name="GpuHostPacketLoss",
        severity=Severity.WARNING,
        subsystem="network",
        conditions=(
            f"{query.median('network_packet_loss_ratio')} >= {number(limits.packet_loss)}",
            f"and {query.median('network_packets_per_second')} {enough}",
        ),
        summary="An interface loses packets.",
        description=f"{{{{ $labels.device }}}} of {HOST} loses {PERCENT} of its packets;"
        f" the limit is {format_ratio(limits.packet_loss)}.",
        action="See the reason in gpuwhy_network_lost_packets_total: errors point to the cable,"
        f" missed packets to small rings. Enlarge those with `ethtool -G` {caveats.LINK_RESET}.",
    )
    yield Rule(
        name="GpuHostTcpRetransmits",
        severity=Severity.WARNING,
        subsystem="network",
        conditions=(
            f"{query.median('tcp_retransmit_ratio')} >= {number(limits.tcp_retransmits)}",
            f"and {query.median('tcp_sent_segments_per_second')} {enough}",
        ),
        summary="TCP has to retransmit.",
        description=f"{HOST} sends {PERCENT} of its TCP segments again;"
        f" the limit is {format_ratio(limits.tcp_retransmits)}.",
        action="Find the peer with `ss -ti`, then the lossy hop with `mtr`.",
    )
    yield Rule(
        name="GpuHostRdmaLoss",
        severity=Severity.WARNING,
        subsystem="network",
        conditions=(f"{query.median('rdma_loss_events_per_second')} > {number(limits.rdma_loss_events_per_second)}",),
        summary="An RDMA port keeps losing packets.",
        description=f"{{{{ $labels.device }}}} port {{{{ $labels.port }}}} of {HOST} has"
        " {{ $value | humanize }} drops or retransmissions a second.",
        action="See the counter in gpuwhy_rdma_loss_events_total."
        " Check the cable, and on RoCE the PFC and ECN settings.",
    )


def _congestion(config: Config) -> Iterator[Rule]:
    limits, query = config.thresholds, Queries(config)
    busy_port = f"{query.median('rdma_utilization_ratio')} >= {_BUSY_PORT_RATIO}"
    for reason, conditions, description in (
        (
            "marks",
            (
                f"{query.median('rdma_congestion_ratio')} > {number(limits.rdma_congestion)}",
                f"and ignoring (direction) {busy_port}",
            ),
            f"{{{{ $labels.device }}}} port {{{{ $labels.port }}}} of {HOST} has congestion marks on {PERCENT} of its"
            f" packets, above {format_ratio(limits.rdma_congestion)}.",
        ),
        (
            "pause",
            (f"{query.median('network_pause_ratio')} > {number(limits.fabric_pause)}",),
            f"{{{{ $labels.device }}}} of {HOST} is under pause ({{{{ $labels.direction }}}}) {PERCENT} of the time,"
            f" above {format_ratio(limits.fabric_pause)}.",
        ),
    ):
        yield Rule(
            name="GpuHostRdmaCongestion",
            severity=Severity.WARNING,
            subsystem="network",
            labels={"reason": reason},
            conditions=conditions,
            summary="An RDMA path is congested.",
            description=description,
            action="Compare the ports of the job's nodes, and look for a crowded uplink or one slow receiver.",
            dashboard="hardware",
        )


def _probes(config: Config) -> Iterator[Rule]:
    query, limit = Queries(config), config.thresholds.probe_loss
    path = f"From {HOST} to {{{{ $labels.target }}}},"
    for reason, condition, description, action in (
        (
            "loss",
            f"{query.average('probe_loss_ratio')} > {number(limit)}",
            f"{path} {PERCENT} of the probes are lost, above {format_ratio(limit)}.",
            "Find the lossy hop with `mtr`. If all are lost, check that the target is up and lets probes in.",
        ),
        (
            "latency",
            f"{query.median('probe_mean_round_trip_seconds')} > {query.series('probe_objective_seconds')}",
            f"{path} a round trip takes {{{{ $value | humanizeDuration }}}}, above its objective.",
            "Find the slow hop with `mtr`, and look for a full link there.",
        ),
        (
            "name",
            f"{query.series('probe_resolved')} == 0",
            f"{path} nothing is measured, because the name has no address.",
            "Check the name in probes.targets, and this node's DNS.",
        ),
    ):
        yield Rule(
            name="GpuHostProbeFailing",
            severity=Severity.WARNING,
            subsystem="network",
            labels={"reason": reason},
            conditions=(condition,),
            summary="A probed path is lossy or slow.",
            description=description,
            action=action,
        )


def _mtu(config: Config) -> Rule:
    """Returns the alert for a small MTU on Ethernet that carries RDMA, or heavy traffic while the node trains."""
    limits, query = config.thresholds, Queries(config)
    ethernet = 'link_layer="ethernet"'
    rdma_traffic = f"{query.series('rdma_bytes_per_second')} > 0"
    roce_ports = f"{query.series('rdma_info', ethernet)} and on (job, instance, device, port) {rdma_traffic}"
    # Ports are merged by `netdev` first, since two ports of one interface would otherwise get the same labels.
    roce_interfaces = f'label_replace(max without (device, port) ({roce_ports}),\n    "device", "$1", "netdev", "(.*)")'
    training = f"{query.has_process()} and {SAME_GPU} {query.role(Role.TRAINING)}"
    heavy = f"{query.average('network_bytes_per_second')} > {number(limits.training_traffic)}"
    return Rule(
        name="GpuHostMtuSmall",
        severity=Severity.INFO,
        subsystem="network",
        conditions=(
            f"{query.series('network_mtu_bytes')} < {number(limits.mtu)}",
            f"and {_SAME_INTERFACE} {query.series('network_info', ethernet)}",
            f"and {_SAME_INTERFACE} (\n  {roce_interfaces}\n  or ({heavy}\n    and {SAME_HOST} ({training}))\n)",
        ),
        summary="A busy Ethernet interface has no jumbo frames.",
        description=f"{{{{ $labels.device }}}} of {HOST} carries RDMA or training traffic with an MTU of"
        f" {{{{ $value }}}}, below {number(limits.mtu)}.",
        action=f"Raise the MTU {caveats.LINK_RESET}: on the switches first, then on every host of that network.",
    )
