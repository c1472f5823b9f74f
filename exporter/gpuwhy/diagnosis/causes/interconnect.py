"""Finds trouble on the NVLinks and RDMA ports that a job's collectives use."""

from collections.abc import Iterator

from gpuwhy.diagnosis.case import Rank, across_ranks
from gpuwhy.diagnosis.causes.ranks import spinning
from gpuwhy.diagnosis.evidence import (
    BlindSpot,
    Evidence,
    FabricState,
    LostNvlinks,
    NvlinkErrors,
    PortDown,
    PortLoss,
    PortPaused,
    Unseen,
)
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.network import PortSignals
from gpuwhy.signals.series import total


@across_ranks
def waits_for_the_fabric(rank: Rank, siblings: tuple[Rank, ...]) -> Finding | None:
    """Gives `interconnect` if the GPU seems to spin in a collective while its links are lost, lossy or paused.

    A slow rank on another node would make it spin too, so the confidence is medium at best.
    """
    if not (sign := spinning(rank)) or not (found := troubles(rank.facts, bool(siblings))):
        return None
    # Low power alone is a weak sign and measures no loss, and a port that is down may never have been in use.
    alone = rank.alone.finding
    is_measured = alone.cause is Cause.SMALL_KERNELS and not all(isinstance(each, PortDown) for each in found)
    return Finding(
        Cause.INTERCONNECT,
        (sign, *found),
        Confidence.MEDIUM if is_measured else Confidence.LOW,
        blind_spots=(Unseen(BlindSpot.OTHER_NODES),),
        explains=0,
        wasted_ratio=alone.wasted_ratio if is_measured else 0,
    )


def is_in_use(facts: GpuFacts) -> bool:
    """Returns whether the GPU has traffic on NVLink, or its job may be the source of traffic on an RDMA port."""
    return _uses_nvlink(facts) or bool(_ports_in_use(facts))


def troubles(facts: GpuFacts, has_siblings: bool) -> list[Evidence]:
    """Returns evidence of each fault on the NVLinks and RDMA ports that the GPU's job depends on."""
    health = facts.gpu.health
    # A GPU that has lost all its NVLinks shows no traffic on them, since that traffic takes PCIe instead.
    needs_nvlink = _uses_nvlink(facts) or (has_siblings and health and not health.nvlinks.get("active"))
    return [*(_of_nvlink(facts) if needs_nvlink else ()), *_of_rdma(facts)]


def _uses_nvlink(facts: GpuFacts) -> bool:
    return (total(facts.activity.series.rates(lambda gpu: gpu.nvlink_bytes_total)) or 0) >= figures.LINK_IN_USE


def _ports_in_use(facts: GpuFacts) -> list[PortSignals]:
    """Returns the host's RDMA ports that carry traffic, provided that the job pins memory as every RDMA user does."""
    if not any(each.usage and each.usage.pins_memory for each in facts.work.workloads):
        return []
    return [port for port in facts.host.ports if (total(port.bytes_per_second) or 0) >= figures.LINK_IN_USE]


def _of_nvlink(facts: GpuFacts) -> Iterator[Evidence]:
    if (health := facts.gpu.health) is None:
        return
    if health.nvlinks_lost:
        yield LostNvlinks(round(health.nvlinks_lost))
    errors = total(facts.activity.series.rates(lambda gpu: gpu.health.nvlink_errors_total if gpu.health else {})) or 0
    if errors >= facts.limits.fabric_errors_per_second:
        yield NvlinkErrors(errors)
    yield from (FabricState(state) for state in health.fabric_info if state in ("degraded", "failed"))


def _of_rdma(facts: GpuFacts) -> Iterator[Evidence]:
    if not (in_use := _ports_in_use(facts)):
        return
    readings = {(each.device, each.port): each for each in facts.host.port_readings}
    pauses = {nic.device: nic.pause_ratio.get("receive", 0) for nic in facts.host.nics}
    for port in in_use:
        if (loss := port.loss_events_per_second or 0) >= facts.limits.fabric_errors_per_second:
            yield PortLoss(port.device, port.port, loss)
        for interface in readings[port.device, port.port].interfaces:
            if (paused := pauses.get(interface, 0)) >= facts.limits.fabric_pause:
                yield PortPaused(port.device, port.port, interface, paused)
    yield from (PortDown(each.device, each.port) for each in readings.values() if each.link_lost)
