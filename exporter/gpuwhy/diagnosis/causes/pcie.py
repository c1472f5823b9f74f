"""Blames copies between the host and the GPU, during which the GPU counts as utilized but computes nothing."""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import reported
from gpuwhy.diagnosis.evidence import Copies, CopiesCountAsBusy, Evidence, LinkIsDegraded, LinkReplays, PcieLink
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import PINNING_NAME
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts


def copies(case: Case) -> Finding | None:
    """Gives `pcie` if copies account for enough of the GPU's idle time and no other resource is at fault.

    A thread that waits for a copy spins or sleeps like any other, so the evidence is the PCIe traffic. Its duration is
    estimated at the link's speed first, and then at the speed of unpinned memory unless the job has PyTorch's pinning
    thread. Failing both, the copy time that the job reports counts.
    """
    facts, gap = case.facts, 1 - case.facts.busy
    if not case.blames_no_resource:
        return None
    least = figures.ENOUGH_TO_BLAME * gap
    if (at_link_speed := facts.activity.copying) >= least:
        return _finding(facts, at_link_speed, Pattern.SERIAL_COPIES)
    may_be_unpinned = case.holdup and not any(thread.name == PINNING_NAME for thread in case.holdup.job.threads)
    if may_be_unpinned and (staging := _staging(facts)) >= figures.MOST * gap:
        return _finding(facts, min(staging, gap), Pattern.PAGEABLE_COPIES)
    report = reported.phase(facts, "copy")
    return Finding(Cause.PCIE, (report,), Confidence.MEDIUM, explains=report.share / gap) if report else None


def degraded_link(facts: GpuFacts) -> Finding | None:
    """Returns a runner-up if a waiting GPU's PCIe link is degraded, which costs nothing unless copies hold it up."""
    return Finding(Cause.PCIE, (LinkIsDegraded(),), explains=0) if not facts.is_fed and facts.is_link_degraded else None


def _staging(facts: GpuFacts) -> float:
    """Returns the share of time that the main thread would need to copy the GPU's input from unpinned memory.

    It returns 0 if the copies mostly overlap with kernels, as pinned ones can, since those cost nothing. The overlap
    shows as a utilization that is hardly above the time in kernels.
    """
    activity = facts.activity
    only_copying = (activity.utilization or 0) - facts.busy
    if not activity.copying or only_copying < figures.MAJORITY * activity.copying:
        return 0
    return activity.pcie_rates.get("receive", 0) / figures.PAGEABLE_BYTES_PER_SECOND


def _finding(facts: GpuFacts, share: float, pattern: Pattern) -> Finding:
    """Builds the `pcie` finding for copies that take this share of the time."""
    activity, gpu = facts.activity, facts.gpu
    generation, lanes = activity.pcie_link
    # Copies at the link's speed are load enough to judge the link by.
    is_degraded = pattern is Pattern.SERIAL_COPIES and (facts.is_link_degraded or activity.is_link_degraded(()))
    possible = (gpu.pcie_generation.get("max", generation), gpu.pcie_lanes.get("max", lanes))
    evidence: list[Evidence] = [
        Copies(max(activity.pcie_rates.values()), share, is_pageable=pattern is Pattern.PAGEABLE_COPIES),
        PcieLink(generation, lanes, possible if is_degraded else None),
    ]
    if (utilization := activity.utilization or 0) > facts.busy:
        evidence.insert(1, CopiesCountAsBusy(utilization, facts.busy))
    if replays := activity.series.rate(lambda each: each.health.pcie_replays_total if each.health else None):
        evidence.append(LinkReplays(replays))
    # Without GPM the rate comes from a few short samples, and the cost of unpinned copies is always an estimate.
    has_gpm = "sm" in gpu.observed_seconds_total
    confidence = Confidence.HIGH if pattern is Pattern.SERIAL_COPIES else Confidence.MEDIUM
    return Finding(
        Cause.PCIE,
        tuple(evidence),
        confidence if has_gpm else Confidence.LOW,
        Pattern.DEGRADED_LINK if is_degraded else pattern,
        explains=share / (1 - facts.busy),
    )
