"""The GPU time that was lost, by job and cause. There is one ledger for each GPU."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from gpuwhy.diagnosis.finding import Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.identity import UNNAMED, JobKey
from gpuwhy.signals.phase import Interval


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """It goes by the GPU's own intervals, so that no second is booked twice and the total cannot pass wall time."""

    by_job: Mapping[tuple[JobKey, Cause], float] = field(default_factory=dict)
    """Seconds. The time of jobs that have left the GPU is added up under `UNNAMED`, so that the ledger stays small."""
    waiting: tuple[Interval, ...] = ()
    """Intervals whose verdict is still open. They go to the one that prevails."""

    @property
    def by_cause(self) -> dict[Cause, float]:
        totals: dict[Cause, float] = defaultdict(float)
        for (_, cause), seconds in self.by_job.items():
            totals[cause] += seconds
        return dict(totals)

    def adding(self, intervals: Iterable[Interval]) -> "Ledger":
        return replace(self, waiting=(*self.waiting, *intervals))

    def booked(self, finding: Finding, jobs: Collection[JobKey], until: float = math.inf) -> "Ledger":
        """Books the waiting intervals that ended by `until`. Jobs that share the GPU share its loss equally."""
        due = [each for each in self.waiting if each.end <= until]
        if not due:
            return self
        # A rank that only spins for its sibling loses that time whole, whatever the window's mean says.
        worked = [each for each in due if not (each.is_quiet and finding.cause is Cause.STRAGGLER)]
        busy = sum(each.busy * each.seconds for each in worked)
        losses = finding.losses(busy, idle=sum(each.seconds for each in due) - busy)
        jobs = jobs or (UNNAMED,)
        by_job: dict[tuple[JobKey, Cause], float] = defaultdict(float)
        for (job, cause), seconds in self.by_job.items():
            by_job[job if job in jobs else UNNAMED, cause] += seconds
        for job in jobs:
            for cause, seconds in losses.items():
                by_job[job, cause] += seconds / len(jobs)
        return Ledger(by_job=dict(by_job), waiting=self.waiting[len(due) :])
