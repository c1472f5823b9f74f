"""Works out how busy the cores were at the times when some threads of a job needed them."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from gpuwhy.model.cpu import CpuTimes
from gpuwhy.model.window import Sample
from gpuwhy.signals import figures
from gpuwhy.signals.host import core_shares
from gpuwhy.signals.job import JobProfile, ThreadProfile
from gpuwhy.signals.series import Series


@dataclass(frozen=True)
class Cores:
    allowed: dict[int, float]
    """This maps each core that the threads may use to its busy share."""
    others: dict[int, float]
    """This maps each core outside the threads' affinity to its busy share."""
    used: float
    """The whole job got this many cores."""

    @property
    def busy(self) -> float:
        return min(fmean(self.allowed.values()), 1) if self.allowed else 0


class CoreLoad:
    """Gives the load of each core in chosen intervals of one window.

    It caches its means, since all jobs ask about the same few intervals and a server has hundreds of cores.
    """

    def __init__(self, samples: Sequence[Sample[CpuTimes]]) -> None:
        self._pairs = list(pairwise(samples))
        self._shares: dict[int, dict[int, float]] = {}
        self._means: dict[tuple[int, ...], dict[int, float]] = {}

    def seen_by(self, job: JobProfile, threads: Sequence[ThreadProfile]) -> Cores:
        """Returns the load of the cores in the intervals in which these threads wanted the most CPU time.

        A mean over the whole window would show free cores that were free only while nobody wanted them.
        """
        tids = {thread.tid for thread in threads}
        samples = job.readings.samples
        demands = [
            sum(each.running + (each.queued or 0) for each in reading.threads if each.tid in tids) / reading.seconds
            for _, reading in samples
        ]
        high = figures.MOST * max(demands)
        in_need = [sample for sample, demand in zip(samples, demands, strict=True) if demand >= high] or [samples[-1]]
        used = fmean(
            sum(each.running + (each.children_running or 0) for each in sample.value.threads) / sample.value.seconds
            for sample in in_need
        )

        busy = self._busy_around([sample.at - sample.value.seconds / 2 for sample in in_need])
        ranges = _allowed_ranges(threads) or {(0, math.inf)}
        allowed = {core: share for low, high in ranges for core, share in busy.items() if low <= core <= high}
        # A thread that was visited late brings the time of earlier readings into this one.
        used = min(used, allowed_cores(job.threads) or math.inf)
        return Cores(allowed, {core: busy[core] for core in busy.keys() - allowed.keys()}, used)

    @property
    def free(self) -> float | None:
        busy = self._busy_around([])
        return sum(1 - share for share in busy.values()) if busy else None

    def _busy_around(self, times: list[float]) -> dict[int, float]:
        """Returns each core's mean busy share over the intervals that hold these times, or else over the last one."""
        if not self._pairs:
            return {}
        spans = enumerate((start.at, end.at) for start, end in self._pairs)
        chosen = tuple(number for number, (start, end) in spans if any(start <= at < end for at in times))
        chosen = chosen or (len(self._pairs) - 1,)
        if chosen not in self._means:
            self._means[chosen] = self._mean_over(chosen)
        return self._means[chosen]

    def _mean_over(self, interval_numbers: tuple[int, ...]) -> dict[int, float]:
        for number in set(interval_numbers) - self._shares.keys():
            self._shares[number] = core_shares(Series(self._pairs[number]))
        shares = [self._shares[number] for number in interval_numbers]
        by_core = {core: [each[core] for each in shares if core in each] for core in shares[-1]}
        return {core: sum(own) / len(own) for core, own in by_core.items()}


def allowed_cores(threads: Sequence[ThreadProfile]) -> int:
    """Returns how many cores the threads may run on, or 0 if that is not known."""
    count, next_core = 0.0, 0.0
    for low, high in sorted(_allowed_ranges(threads)):  # the threads' ranges may overlap
        count += max(high + 1 - max(low, next_core), 0)
        next_core = max(next_core, high + 1)
    return round(count)


def _allowed_ranges(threads: Sequence[ThreadProfile]) -> set[tuple[int, float]]:
    """Parses each thread's newest CPU list, such as `0-3,8`, into inclusive ranges."""
    lists = (
        next((each.allowed_cpus for each in reversed(thread.intervals) if each.allowed_cpus), "") for thread in threads
    )
    found = (pair for text in lists for pair in re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", text))
    return {(int(low), int(high or low)) for low, high in found}
