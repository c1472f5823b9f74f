"""Works out where a job's threads spend their time, above all while its GPU waits."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from gpuwhy.model.job import Cgroup, Job, ThreadTime, Wait
from gpuwhy.model.window import Sample
from gpuwhy.signals import figures
from gpuwhy.signals.series import Series, weighted_mean
from gpuwhy.signals.stacks import JobStacks


@dataclass(frozen=True, kw_only=True)
class ThreadUsage:
    """Says how a thread, or a group of threads on average, spends its time, in shares of the time it was watched."""

    running: float = 0
    in_kernel: float = 0
    """This part of `running` is spent in the Linux kernel."""
    queued: float = 0
    """The thread is runnable but gets no CPU for this share of the time."""
    waits: dict[Wait, float] = field(default_factory=dict)

    def waiting(self, *waits: Wait) -> float:
        return sum([self.waits[wait] for wait in waits if wait in self.waits])


@dataclass(frozen=True, kw_only=True)
class ThreadProfile:
    pid: int
    tid: int
    name: str
    presence: float
    """The thread existed and was not dormant for this share of the job's watched time."""
    usage: ThreadUsage
    intervals: tuple[ThreadTime, ...]
    idles: tuple[float | None, ...]
    """These are the GPU's idle shares in those intervals."""
    children: float = 0
    """Its child processes that were too brief to be followed used this many cores."""

    def evenly(self) -> "ThreadProfile":
        """Returns the thread with all intervals weighing the same, except that those with a fed GPU are left out."""
        return replace(self, usage=_usage(list(zip(map(_even_weight, self.idles), self.intervals, strict=True))))

    def relabelled(self, waits: Collection[Wait], meant: Wait) -> "ThreadProfile":
        """Returns the thread with the time of these `waits` counted as the wait `meant`."""

        def moved(shares: dict[Wait, float]) -> dict[Wait, float]:
            total = sum(share for wait, share in shares.items() if wait in waits or wait is meant)
            return {wait: share for wait, share in shares.items() if wait not in waits} | {meant: total}

        intervals = tuple(replace(each, waits=moved(each.waits)) for each in self.intervals)
        return replace(self, usage=replace(self.usage, waits=moved(self.usage.waits)), intervals=intervals)

    def rate(self, count: Callable[[ThreadTime], float | None]) -> float | None:
        """Returns the thread's count for each second, without weights, or None if no interval gives the count."""
        known = [(value, each.seconds) for each in self.intervals if (value := count(each)) is not None]
        return sum(value for value, _ in known) / sum(seconds for _, seconds in known) if known else None


@dataclass(frozen=True, kw_only=True)
class JobProfile:
    pid: int
    name: str
    seconds: float
    idle: float | None
    """This is the GPU's idle share, under the same weights as the threads' shares. It is None if it is not known."""
    even_idle: float | None
    """This is the same under the weights of `ThreadProfile.evenly`."""
    threads: tuple[ThreadProfile, ...]
    readings: Series[Job]
    stacks: JobStacks | None = None
    judged_gap: float = 1
    """The GPU idles for this share of the judged time, watched or not."""

    def total_rate(self, count: Callable[[ThreadTime], float | None]) -> float | None:
        """Returns the count for each second over all the job's threads, or None if no interval gives the count."""
        values = [value for thread in self.threads for each in thread.intervals if (value := count(each)) is not None]
        return sum(values) / self.seconds if values else None

    @property
    def cgroup(self) -> Cgroup:
        """Returns the limits that held during the window, which are the old ones if a limit has just been raised."""
        return self._under_the_old_limits.latest.cgroup or Cgroup()

    def cgroup_rate(self, counter: Callable[[Cgroup], float | None]) -> float | None:
        """Returns a cgroup counter's increase for each second, over the time in which the limits of `cgroup` held."""
        return self._under_the_old_limits.rate(lambda job: counter(job.cgroup) if job.cgroup else None)

    @cached_property
    def _under_the_old_limits(self) -> Series[Job]:
        """Returns the readings from before a limit was raised, if that has just happened, and otherwise all of them.

        Just after a limit is raised, the waits in the window are still those that the old one caused.
        """
        samples = self.readings.samples
        for count in reversed(range(2, len(samples))):
            if samples[-1].at - samples[count].at > figures.LIMIT_JUST_RAISED_SECONDS:
                break
            old, new = _limits(samples[count - 1].value), _limits(samples[count].value)
            if any(new.get(name, math.inf) > limit for name, limit in old.items()):
                return Series(samples[:count])
        return self.readings


def _limits(job: Job) -> dict[object, float]:
    cgroup = job.cgroup or Cgroup()
    limits: dict[object, float] = {
        (each.device, each.operation, each.unit): each.per_second for each in cgroup.io_limits
    }
    if cgroup.quota:
        limits["cores"] = cgroup.quota.cores
    if cgroup.memory:
        limits["memory"] = cgroup.memory.bytes
    return limits


def job_profile(
    readings: Sequence[Sample[Job]], idle_between: Callable[[float, float], float | None]
) -> JobProfile | None:
    """Sums up a job's readings, or returns None if none of them shows its threads.

    Each interval is weighted by how idle the GPU was in it, so that a short stall is not lost in the mean.
    """
    readings = [sample for sample in readings if sample.value.visible and sample.value.seconds > 0]
    if not readings:
        return None
    by_thread: dict[int, list[tuple[float | None, ThreadTime]]] = defaultdict(list)
    idles = [(job.seconds, idle_between(at - job.seconds, at)) for at, job in readings]
    for (_, job), (_, idle) in zip(readings, idles, strict=True):
        for thread in job.threads:
            if thread.seconds > 0:
                by_thread[thread.tid].append((idle, thread))
    known = [(seconds, idle) for seconds, idle in idles if idle is not None]
    weighted_seconds = sum(_idle_weight(idle) * seconds for seconds, idle in idles)
    return JobProfile(
        pid=readings[-1].value.pid,
        name=readings[-1].value.name,
        seconds=sum(sample.value.seconds for sample in readings),
        idle=weighted_mean((_idle_weight(idle) * seconds, idle) for seconds, idle in known) if known else None,
        even_idle=weighted_mean((_even_weight(idle) * seconds, idle) for seconds, idle in known) if known else None,
        threads=tuple(_thread_profile(intervals, weighted_seconds) for intervals in by_thread.values()),
        readings=Series(readings),
    )


def _idle_weight(idle: float | None) -> float:
    return 1 if idle is None else max(idle, figures.LEAST_IDLE)


def _even_weight(idle: float | None) -> float:
    """The weight is never 0, so that a job whose GPU is always fed has a mean too."""
    return 1 if idle is None or idle >= figures.LEAST_IDLE else 1e-9


def _thread_profile(intervals: list[tuple[float | None, ThreadTime]], job_seconds: float) -> ThreadProfile:
    """Sums up one thread's (idle, interval) pairs. `job_seconds` is the job's watched time under their weights."""
    weighted = [(_idle_weight(idle), each) for idle, each in intervals]
    _, last = intervals[-1]
    return ThreadProfile(
        pid=last.pid,
        tid=last.tid,
        name=last.name,
        presence=min(sum(weight * each.seconds for weight, each in weighted) / job_seconds, 1),
        usage=_usage(weighted),
        intervals=tuple(each for _, each in intervals),
        idles=tuple(idle for idle, _ in intervals),
        children=weighted_mean(
            (weight * each.seconds, each.children_running / each.seconds)
            for weight, each in weighted
            if each.children_running is not None
        ),
    )


def _usage(intervals: list[tuple[float, ThreadTime]]) -> ThreadUsage:
    """Turns one thread's (weight, interval) pairs into shares of its time.

    The time off the CPU is exact and the waits are only sampled, so the samples just divide that time among them.
    """

    def summed(value: Callable[[ThreadTime], float]) -> float:
        return sum(weight * value(each) for weight, each in intervals)

    seconds = summed(lambda each: each.seconds)
    running = min(summed(lambda each: each.running) / seconds, 1)
    queued = min(summed(lambda each: each.queued or 0) / seconds, 1 - running)
    seen: dict[Wait, float] = defaultdict(float)
    for weight, each in intervals:
        for wait, length in each.waits.items():
            seen[wait] += weight * length
    asleep, all_seen = 1 - running - queued, sum(seen.values())
    return ThreadUsage(
        running=running,
        in_kernel=min(summed(lambda each: each.in_kernel) / seconds, running),
        queued=queued,
        waits={wait: asleep * length / all_seen for wait, length in seen.items() if length > 0},
    )


def mean_usage(threads: Sequence[ThreadProfile]) -> ThreadUsage:
    """Returns the threads' mean usage, in which each thread counts by its presence."""

    def mean(share: Callable[[ThreadUsage], float]) -> float:
        return weighted_mean((thread.presence, share(thread.usage)) for thread in threads)

    def waiting(wait: Wait) -> float:
        return mean(lambda usage: usage.waits.get(wait, 0))

    seen = {wait for thread in threads for wait in thread.usage.waits}
    return ThreadUsage(
        running=mean(lambda usage: usage.running),
        in_kernel=mean(lambda usage: usage.in_kernel),
        queued=mean(lambda usage: usage.queued),
        waits={wait: share for wait in Wait if wait in seen and (share := waiting(wait))},
    )
