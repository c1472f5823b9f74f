"""Finds trouble on the NVLinks and RDMA ports that a job's collectives use."""

from collections.abc import Iterator

from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.network import PortSignals
from gpuwhy.signals.series import total

# This stands in for a port that counts only packets. It is the payload of a full one at Ethernet's usual MTU.
_USUAL_PACKET_BYTES = 1024


def is_in_use(facts: GpuFacts) -> bool:
    """Returns whether the GPU has traffic on NVLink, or its job may be the source of traffic on an RDMA port."""
    return _uses_nvlink(facts) or bool(_ports_in_use(facts))


def troubles(facts: GpuFacts, has_siblings: bool) -> list[Evidence]:
    if not facts.is_fed:  # A GPU that waits in a collective looks busy.
        return []
    health = facts.gpu.health
    # A GPU that has lost all its NVLinks shows no traffic on them, since that traffic takes PCIe instead.
    needs_nvlink = _uses_nvlink(facts) or (has_siblings and health and not health.nvlinks.get("active"))
    return [*(_nvlink_troubles(facts) if needs_nvlink else ()), *_rdma_troubles(facts)]


def _uses_nvlink(facts: GpuFacts) -> bool:
    return (total(facts.activity.series.rates(lambda gpu: gpu.nvlink_bytes_total)) or 0) >= figures.LINK_IN_USE


def _ports_in_use(facts: GpuFacts) -> list[PortSignals]:
    """Returns the host's RDMA ports that carry traffic, provided that the job pins memory as every RDMA user does."""
    if not any(each.usage and each.usage.pins_memory for each in facts.work.workloads):
        return []

    def traffic(port: PortSignals) -> float:
        return total(port.bytes_per_second) or (port.packets_per_second or 0) * _USUAL_PACKET_BYTES

    return [port for port in facts.host.ports if traffic(port) >= figures.LINK_IN_USE or _is_lossy(facts, port)]


def _is_lossy(facts: GpuFacts, port: PortSignals) -> bool:
    """Loss throttles a port, and with it the rate of its losses. So its share decides, where packets are counted."""
    return (
        (port.packets_per_second or 0) >= facts.limits.network_min_packets_per_second
        and (port.loss_events_per_second or 0) >= figures.STEADY_LOSS
        and (port.loss_ratio or 0) >= figures.LOSSY_FABRIC
    )


def _nvlink_troubles(facts: GpuFacts) -> Iterator[Evidence]:
    if (health := facts.gpu.health) is None:
        return
    if health.nvlinks_lost:
        yield e.LostNvlinks(round(health.nvlinks_lost))
    errors = total(facts.activity.series.rates(lambda gpu: gpu.health.nvlink_errors_total if gpu.health else {})) or 0
    if errors >= facts.limits.fabric_errors_per_second:
        yield e.NvlinkErrors(errors)
    yield from (e.FabricState(state) for state in health.fabric_info if state in ("degraded", "failed"))


def _rdma_troubles(facts: GpuFacts) -> Iterator[Evidence]:
    if not (in_use := _ports_in_use(facts)):
        return
    readings = {(each.device, each.port): each for each in facts.host.port_readings}
    pauses = {nic.device: nic.pause_ratio.get("receive", 0) for nic in facts.host.nics}
    for port in in_use:
        loss = port.loss_events_per_second or 0
        if _is_lossy(facts, port) or (port.loss_ratio is None and loss >= facts.limits.fabric_errors_per_second):
            yield e.PortLoss(port.device, port.port, loss)
        for interface in readings[port.device, port.port].interfaces:
            if (paused := pauses.get(interface, 0)) >= facts.limits.fabric_pause:
                yield e.PortPaused(port.device, port.port, interface, paused)
    yield from (e.PortDown(each.device, each.port) for each in readings.values() if each.link_lost)
