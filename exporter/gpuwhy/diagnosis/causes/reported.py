"""Turns the times that a job reports through the client into evidence.

They are measured on the host and not on the GPU, so they support a verdict but seldom decide one.
"""

from gpuwhy.diagnosis.evidence import BlindSpot, Reported, Unseen
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts

_PHASE_BY_CAUSE = {
    **{cause: "data_wait" for cause in Cause if cause.subsystem in ("cpu", "memory")},
    Cause.STORAGE_READ: "data_wait",
    Cause.NETWORK: "data_wait",
    Cause.PCIE: "copy",
    Cause.STORAGE_WRITE: "checkpoint",
}


def phase(facts: GpuFacts, name: str) -> Reported | None:
    """Returns the job's report of this phase, if the GPU waits and the phase fills about half of its idle time."""
    share = max((each.phase_ratio.get(name, 0) for each in facts.work.reports), default=0)
    is_enough = share > figures.ENOUGH_TO_BLAME * (1 - facts.busy)
    return Reported(name, share) if is_enough and not facts.is_fed else None


def support_for(facts: GpuFacts, cause: Cause) -> Reported | None:
    """Returns the job's report of the phase in which this cause would show, if it is long enough to count."""
    return phase(facts, _PHASE_BY_CAUSE[cause]) if cause in _PHASE_BY_CAUSE else None


def blind_spots(facts: GpuFacts) -> tuple[Unseen, ...]:
    """Returns a blind spot if a job's rates are unknown because its reports may have been lost in a flood."""
    is_unheard = any(each.report.unheard_seconds and each.steps_per_second is None for each in facts.work.reports)
    return (Unseen(BlindSpot.REPORTS),) if is_unheard else ()
