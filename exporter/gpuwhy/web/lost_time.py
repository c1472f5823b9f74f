"""Sums up for the page the GPU time lost since the exporter started, with the GPUs and jobs that lost it."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gpuwhy.diagnosis.tracker import Tracked
from gpuwhy.model.cause import Cause
from gpuwhy.signals.identity import scheduler_id, workload_name
from gpuwhy.text import printable

_MOST_JOBS_KEPT, _MOST_JOBS_SHOWN = 100, 3
_SHORTEST_SECONDS = 0.5


class LostTime:
    """Keeps the lost seconds of the costliest jobs for each cause. One thread adds, and any thread may read."""

    def __init__(self) -> None:
        self._since = math.inf
        self._by_job: dict[Cause, dict[str, float]] = {cause: {} for cause in Cause}

    def add(self, tracked: Iterable[Tracked]) -> None:
        for entry in (entry for each in tracked for entry in each.ledger.entries):
            self._since = min(self._since, entry.interval.start)
            for workload in entry.verdict.workloads:
                name = f"job {id_}" if (id_ := scheduler_id(workload)) else workload_name(workload).replace(":", " ", 1)
                for finding, seconds in entry.lost:
                    jobs = self._by_job[cause := finding.cause]
                    jobs[name] = jobs.get(name, 0) + seconds / len(entry.verdict.workloads)
                    if len(jobs) > 2 * _MOST_JOBS_KEPT:
                        self._by_job[cause] = {each: jobs[each] for each in _largest(jobs)[:_MOST_JOBS_KEPT]}

    def as_json(self, now: float, tracked: Sequence[Tracked], with_jobs: bool) -> dict[str, Any]:
        """Returns the seconds lost to each cause, with its GPUs and jobs. Each list has the costliest first."""
        causes: list[dict[str, Any]] = []
        for cause in Cause:
            by_gpu = {str(each.verdict.gpu.gpu): each.ledger.by_cause.get(cause, 0) for each in tracked}
            if gpus := _largest(by_gpu):
                jobs = _largest(self._by_job[cause].copy())[:_MOST_JOBS_SHOWN] if with_jobs else []
                jobs = list(map(printable, jobs))
                causes.append({"cause": cause, "seconds": round(sum(by_gpu.values()), 1), "gpus": gpus, "jobs": jobs})
        return {"seconds": max(now - self._since, 0), "causes": sorted(causes, key=lambda each: -each["seconds"])}


def _largest(seconds: Mapping[str, float]) -> list[str]:
    """Returns the names, the costliest first, and leaves out those that lost next to nothing."""
    return sorted((name for name in seconds if seconds[name] >= _SHORTEST_SECONDS), key=lambda name: -seconds[name])
