"""Works out where a job's threads stand in its code, above all while its GPU waits.

A burst is a few seconds of stack samples from one process. Each is weighted by how idle the GPU was during it.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from gpuwhy.model.pattern import Framework
from gpuwhy.model.stacks import Burst, StackFailure, ThreadStacks
from gpuwhy.model.window import Sample
from gpuwhy.signals import figures
from gpuwhy.signals.places import BurstPlaces, Place, PlaceKind
from gpuwhy.signals.series import weighted_mean

Shares = Mapping[Place, float]
"""This maps each place to its share of the sampled threads' time."""


@dataclass(frozen=True)
class JobStacks:
    """Holds the bursts of one GPU process and of its workers."""

    pid: int
    bursts: tuple[tuple[Sample[BurstPlaces], float | None], ...]
    """The oldest burst comes first, and each has the GPU's idle share while it was taken."""

    @property
    def idle(self) -> float | None:
        """Returns the GPU's idle share during the process's own bursts, weighted like the places' shares."""
        own = [idle for (_, each), idle in self.bursts if each.burst.pid == self.pid and each.threads]
        return weighted_mean((_weight(idle), idle) for idle in own if idle is not None) if any(own) else None

    @property
    def trouble(self) -> StackFailure | None:
        """Returns the reason of the newest burst that failed, if any did."""
        return next((each.burst.trouble for (_, each), _ in reversed(self.bursts) if each.burst.trouble), None)

    @property
    def framework(self) -> Framework | None:
        """Returns the most specific framework that the GPU's own process was seen in."""
        seen = {each.framework for (_, each), _ in self.bursts if each.burst.pid == self.pid}
        return next((each for each in Framework if each in seen), None)

    @property
    def has_data_loader(self) -> bool:
        return any(each.has_data_loader for (_, each), _ in self.bursts)

    @property
    def only_joins(self) -> bool:
        """Returns whether the process's first thread only waits for other threads to end, leaving the work to them."""
        return share_of(self.of_threads([(self.pid, self.pid)]), PlaceKind.JOIN) >= figures.FULL

    def of_threads(self, threads: Collection[tuple[int, int]]) -> Shares:
        """Returns the shares of the places in which these threads, given as (pid, tid), were sampled.

        Workers get replaced, so asking for the first thread of one worker process selects those of all sampled workers.
        """
        has_workers, tids = any(pid != self.pid for pid, _ in threads), {tid for _, tid in threads}
        has_leaders = any(pid == tid != self.pid for pid, tid in threads)

        def is_chosen(burst: Burst, thread: ThreadStacks, places: Collection[Place]) -> bool:
            if thread.is_first:
                return self.pid in tids if burst.pid == self.pid else has_leaders
            if thread.tid is not None:
                return thread.tid in tids
            # Before Python 3.11 threads cannot be told apart, so all count that do something in the job's own code.
            is_at_work = any(each.frame and each.kind not in (PlaceKind.LOCK, PlaceKind.SLEEP) for each in places)
            return is_at_work and self.pid not in tids and (burst.pid != self.pid) == has_workers and not has_leaders

        return self._shares(is_chosen)

    def newest_since(self, since: float) -> Shares:
        """Returns the places of the process's first thread in its newest burst, unless that ended before `since`."""
        own = [each for each in self.bursts if each[0].value.burst.pid == self.pid and each[0].at >= since]
        return JobStacks(self.pid, tuple(own[-1:])).of_threads([(self.pid, self.pid)])

    def _shares(self, is_chosen: Callable[[Burst, ThreadStacks, Collection[Place]], bool]) -> Shares:
        counts: dict[Place, float] = defaultdict(float)
        for (_, each), idle in self.bursts:
            for thread, places in zip(each.burst.threads, each.threads, strict=True):
                if is_chosen(each.burst, thread, places):
                    for place, count in places.items():
                        counts[place] += _weight(idle) * count
        total = sum(counts.values())
        return {place: count / total for place, count in counts.items()}


def job_stacks(
    pid: int,
    bursts: Sequence[Sample[BurstPlaces]],
    window_start: float,
    busy: float | None,
    idle_between: Callable[[float, float], float | None],
) -> JobStacks:
    """Picks the bursts that describe the job now.

    These are the window's own, filled up to `ENOUGH_BURSTS` with older ones from when the GPU was about as busy as now.
    """
    chosen: list[tuple[Sample[BurstPlaces], float | None]] = []
    for sample in reversed(bursts):
        burst, count = sample.value.burst, len({each.at for each, _ in chosen if each.at > sample.at})
        if sample.at - burst.seconds / 2 >= window_start:
            chosen.append((sample, idle_between(sample.at - burst.seconds, sample.at)))
        elif count < figures.ENOUGH_BURSTS and abs((burst.gpu_busy or 0) - (busy or 0)) < figures.NOTEWORTHY:
            chosen.append((sample, None if busy is None else 1 - busy))
    return JobStacks(pid, tuple(reversed(chosen)))


def share_of(shares: Shares, *kinds: PlaceKind) -> float:
    return sum(share for place, share in shares.items() if place.kind in kinds)


def _weight(idle: float | None) -> float:
    return 1 if idle is None else max(idle, figures.LEAST_WEIGHT)
