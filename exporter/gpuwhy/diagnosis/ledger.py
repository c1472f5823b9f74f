"""The GPU time that was lost, by job and cause. There is one ledger for each GPU."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from gpuwhy.diagnosis.finding import Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.identity import UNNAMED, JobKey


@dataclass(frozen=True, kw_only=True)
class Ledger:
    by_job: Mapping[tuple[JobKey, Cause], float] = field(default_factory=dict)
    """Seconds. The time of jobs that have left the GPU is added up under `UNNAMED`, so that the ledger stays small."""
    counters: tuple[float, float] | None = None
    """The GPU's busy and observed seconds, as far as they are booked."""
    unsettled_seconds: float = 0
    """Time lost while the verdict was in doubt. It goes to the cause that prevails."""

    @property
    def by_cause(self) -> dict[Cause, float]:
        totals: dict[Cause, float] = {}
        for (_, cause), seconds in self.by_job.items():
            totals[cause] = totals.get(cause, 0) + seconds
        return totals

    def booked(self, facts: GpuFacts, finding: Finding, is_settled: bool) -> "Ledger":
        """It goes by the GPU's own counters, so that no second is booked twice and the total cannot pass wall time."""
        gpu = facts.gpu
        if not facts.is_up or gpu.busy_seconds_total is None:
            return self
        counters = (gpu.busy_seconds_total, gpu.observed_seconds_total.get("busy", 0))
        busy, observed = (now - then for now, then in zip(counters, self.counters or counters, strict=True))
        lost = self.unsettled_seconds + max(observed - max(busy, 0) * (1 - finding.wasted_ratio), 0)
        if not is_settled:
            return replace(self, counters=counters, unsettled_seconds=lost)
        jobs = facts.work.job_keys or {UNNAMED}
        by_job: dict[tuple[JobKey, Cause], float] = defaultdict(float)
        for (job, cause), seconds in self.by_job.items():
            by_job[job if job in jobs else UNNAMED, cause] += seconds
        for job in jobs if finding.cause is not Cause.NONE else ():
            by_job[job, finding.cause] += lost / len(jobs)
        return Ledger(by_job=dict(by_job), counters=counters)
