"""What the job says of its own time. It is measured on the host, so it supports a verdict but seldom makes one."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes.pcie import looks_like_own_time
from gpuwhy.diagnosis.evidence import Reported
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts

SUPPORTS = {
    "data_wait": {cause for cause in Cause if cause.subsystem in ("cpu", "memory")}
    | {Cause.STORAGE_READ, Cause.NETWORK},
    "copy": {Cause.PCIE},
    "checkpoint": {Cause.STORAGE_WRITE},
}


def longest_phase(facts: GpuFacts) -> Reported | None:
    """The reported phase that takes most time, if that is enough to explain the GPU's wait."""
    shares = [(share, phase) for each in facts.work.reports for phase, share in each.phase_ratio.items()]
    share, phase = max(shares, default=(0, ""))
    is_enough = share >= max(figures.HALF * (1 - facts.busy), figures.NEAR_THE_GATE)
    return Reported(phase, share) if is_enough and not facts.is_fed else None


def reported_copies(case: Case) -> Finding | None:
    return _from_the_report(case, "copy", Cause.PCIE)


def reported_checkpoints(case: Case) -> Finding | None:
    return _from_the_report(case, "checkpoint", Cause.STORAGE_WRITE)


def _from_the_report(case: Case, phase: str, cause: Cause) -> Finding | None:
    report = longest_phase(case.facts)
    applies = report and report.phase == phase and looks_like_own_time(case)
    return Finding(cause, (report,), Confidence.MEDIUM) if report and applies else None
