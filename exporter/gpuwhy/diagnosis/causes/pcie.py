"""Copies between the host and the GPU."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.evidence import Copies, Doing, Link, LinkIsDegraded, LinkReplays
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause, Pattern


def copies(case: Case) -> Finding | None:
    facts, activity, gpu = case.facts, case.facts.activity, case.facts.gpu
    if not case.pipeline or not looks_like_own_time(case):
        return None
    if activity.copying < max(figures.HALF * (1 - facts.busy), figures.NOTEWORTHY):
        return None
    generation, lanes = activity.pcie_link
    # The copies are load enough to judge the link by.
    is_degraded = facts.is_link_degraded or activity.is_link_degraded(())
    possible = (gpu.pcie_generation.get("max", generation), gpu.pcie_lanes.get("max", lanes))
    replays = activity.series.rate(lambda each: each.health.pcie_replays_total if each.health else None)
    return Finding(
        Cause.PCIE,
        (
            Copies(max(activity.pcie_rates.values()), activity.copying),
            Link(generation, lanes, possible if is_degraded else None),
            *([LinkReplays(replays)] if replays else []),
        ),
        # Without GPM the rate comes from a few short samples.
        Confidence.MEDIUM if "sm" in gpu.observed_seconds_total else Confidence.LOW,
        Pattern.DEGRADED_LINK if is_degraded else None,
    )


def degraded_link(case: Case) -> Finding | None:
    applies = case.pipeline and not case.facts.is_fed and case.facts.is_link_degraded
    return Finding(Cause.PCIE, (LinkIsDegraded(),)) if applies else None


def looks_like_own_time(case: Case) -> bool:
    """A thread that waits for a copy spins or sleeps like any other, so no other resource must be at fault."""
    if case.holdup:
        return case.holdup.stage.is_main and case.holdup.doing is Doing.COMPUTING
    return not (case.pipeline and case.pipeline.awaits_requests)
