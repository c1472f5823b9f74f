"""Sorts a job's threads into the one that drives the GPU, the workers that feed it, and helpers that do neither."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from statistics import median_high

from gpuwhy.diagnosis import blame
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.cores import allowed_cores
from gpuwhy.signals.job import JobProfile, ThreadProfile, ThreadUsage, mean_usage
from gpuwhy.signals.stacks import Shares, share_of

READING = (Wait.READ, Wait.DISK, Wait.REMOTE_READ)
WRITING = (Wait.WRITE, Wait.REMOTE_WRITE)
BLOCKED = (*READING, *WRITING, Wait.RECLAIM, Wait.SOCKET)
# A wait that cannot be seen may be for anything, so it also counts as a possible wait for other threads.
UNSEEN = (Wait.HIDDEN, Wait.POLL)
FOR_OTHER_THREADS = (Wait.HANDOFF, Wait.LOCK, *UNSEEN)

# The kernel keeps the first 15 characters of a name.
MPS_DAEMON = "nvidia-cuda-mps"
_HELPER_NAMES = re.compile(r"cuda|NCCL|pt_nccl|pt_gloo|gloo_|pt_tcpstore|jemalloc|ZMQbg")
LOADER_NAME = "pt_data_worker"
PINNING_NAME = "pt_data_pin"
# PyTorch runs the backward pass on these while the main thread waits for them.
_BACKWARD_NAME = "pt_autograd"


@dataclass(frozen=True, kw_only=True)
class Stage:
    """Groups the threads that play one part in feeding the GPU: the main thread or the workers."""

    threads: tuple[ThreadProfile, ...]
    usage: ThreadUsage
    size: int = 1
    """This many workers run at a time. A process counts once, whatever its threads and however often it is replaced."""
    is_main: bool = False
    shares_a_lock: bool = False
    """This is true if the threads take turns on one core, as under Python's global lock."""
    is_brief_children: bool = False
    """This is true if `usage` is that of short-lived processes which the threads start and wait for."""


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    """Holds the threads of one GPU process and its descendants, sorted into stages."""

    job: JobProfile
    main: Stage
    workers: Stage | None
    """These are the busiest of the other threads. Idle helpers are left out, since they would dilute the mean."""
    spinning: tuple[ThreadProfile, ...]
    """These threads seem only to poll, so they are not taken for workers."""

    @property
    def gap(self) -> float:
        """Returns the GPU's idle share while the threads were watched, which is never less than `LEAST_WEIGHT`.

        Without a GPU it is 1, so that a holdup is measured against all of the thread's time.
        """
        return 1 if self.job.idle is None else max(self.job.idle, figures.LEAST_WEIGHT)

    @property
    def awaits_requests(self) -> bool:
        """Returns whether the main thread waits for clients during about half of the GPU's idle time or more."""
        return self.main.usage.waiting(Wait.REQUESTS) > figures.ENOUGH_TO_BLAME * self.gap

    @property
    def waits_for_workers(self) -> bool:
        """Returns whether the main thread may wait for other threads. A sleep counts, since it may poll their queue."""
        return self.main.usage.waiting(*FOR_OTHER_THREADS, Wait.SLEEP) >= figures.NOTEWORTHY * self.gap

    @cached_property
    def loader_count(self) -> int:
        """Returns the number of data loader workers, without threads that only help the main one, such as OpenMP's."""
        if named := [each for each in self.job.threads if each.name == LOADER_NAME]:
            return _at_a_time(self.job, named)
        workers = self.workers
        is_a_loader = workers and self.waits_for_workers and engagement(workers.usage) > figures.HEARTBEAT
        return workers.size if workers and is_a_loader else 0

    @property
    def busiest_thread(self) -> float:
        """Returns the CPU share of the busiest thread that is neither short-lived nor spinning."""
        lasting = [each for each in self.job.threads if each.presence > figures.LASTING and each not in self.spinning]
        return max((thread.usage.running for thread in lasting), default=0)

    @cached_property
    def own_work(self) -> ThreadUsage | None:
        """Returns the main thread's usage without the CPU time in which it only waits for the GPU.

        CUDA waits by spinning unless it is told to block, so a spinning thread has the GPU's busy time taken off. For a
        thread that runs half the time beside a half-busy GPU, work and spinning fit equally well. Only stacks tell them
        apart then, and the result is None if they do not.
        """
        usage, gap, error = self.main.usage, self.gap, figures.SAMPLING_ERROR
        busy, on_cpu, asleep = 1 - gap, usage.running + usage.queued, usage.waiting(Wait.SLEEP)
        # A thread that blocks is occupied for about as long as the GPU idles, and a little ahead of it.
        beyond_the_gap = on_cpu + usage.waiting(*BLOCKED) - gap
        if not on_cpu or (on_cpu < busy - 2 * error and beyond_the_gap <= 2 * error):
            return usage
        # CUDA never waits on a timer, so a sleep that is as long as the GPU's idle time explains that time by itself.
        if -error <= beyond_the_gap <= 2 * error and asleep < gap - error:
            if on_cpu > busy + error or on_cpu < figures.ENOUGH_TO_BLAME * gap:
                return usage
            rests = share_of(self.places(self.main), *blame.WAITING)
            if max(asleep, rests) < figures.ENOUGH_TO_BLAME * gap:
                return usage if self.host_work else None
        own = max(on_cpu - busy, 0) / on_cpu
        return replace(usage, running=usage.running * own, queued=usage.queued * own, in_kernel=usage.in_kernel * own)

    def places(self, stage: Stage) -> Shares:
        """Returns where the stage's threads spend their time in the job's code. It is empty without stacks."""
        threads = stage.threads[:1] if stage.is_main else stage.threads
        return self.job.stacks.of_threads([(each.pid, each.tid) for each in threads]) if self.job.stacks else {}

    @property
    def idle_in_stacks(self) -> float | None:
        """Returns the GPU's idle share while the stacks were sampled."""
        return self.job.stacks.idle if self.job.stacks else None

    @cached_property
    def host_work(self) -> Shares:
        """Returns the places in which the main thread computes while the GPU idles, if they are enough to blame."""
        return blame.host_work(self.places(self.main), self.idle_in_stacks)

    @property
    def has_data_loader(self) -> bool:
        """Returns whether the job was seen to use PyTorch's DataLoader."""
        stacks = self.job.stacks
        return any(each.name == LOADER_NAME for each in self.job.threads) or bool(stacks and stacks.has_data_loader)


def engagement(usage: ThreadUsage) -> float:
    """Returns the share of time in which a thread had work: it ran, waited for a CPU, or was blocked on a resource."""
    return usage.running + usage.queued + usage.waiting(*BLOCKED)


def pipelines(processes: Iterable[JobProfile]) -> list[Pipeline]:
    """Returns a pipeline for each process that has been watched for long enough.

    The MPS daemon is left out, since it only stands in for its clients.
    """
    watched = (job for job in processes if job.seconds >= figures.WARM_UP_SECONDS and job.name != MPS_DAEMON)
    return list(filter(None, map(_pipeline, watched)))


def busiest(candidates: Iterable[Pipeline]) -> Pipeline | None:
    """Returns the pipeline that does the most work. The GPU's other processes are taken to be bystanders or workers."""
    return max(
        candidates,
        key=lambda each: sum(engagement(thread.usage) * thread.presence for thread in each.job.threads),
        default=None,
    )


def _pipeline(job: JobProfile) -> Pipeline | None:
    """Sorts the job's threads into stages, or returns None if it has no main thread to be seen."""
    if (main_thread := _main_thread(job)) is None:
        return None
    rest = [thread for thread in job.threads if thread is not main_thread]
    backward = [thread for thread in rest if thread.pid == job.pid and thread.name.startswith(_BACKWARD_NAME)]
    spinning = tuple(filter(_spins, rest))
    others = _without_heartbeats(
        job, main_thread, [each for each in rest if not _is_a_helper(each) and not _spins(each)]
    )
    main = Stage(threads=(main_thread, *backward), usage=_with_backward(main_thread.usage, backward), is_main=True)
    stages = filter(None, (_workers(job, others, main), _brief_children(job)))
    workers = max(stages, key=lambda stage: engagement(stage.usage), default=None)
    return Pipeline(job=job, main=main, workers=workers, spinning=spinning)


def _main_thread(job: JobProfile) -> ThreadProfile | None:
    """Returns the thread that drives the GPU.

    That is the process's first thread, unless it has ended, never wakes or only waits for another thread to end. Then
    it is the busiest lasting thread if stacks show such a wait, and otherwise the one with the lowest id.
    """
    own = [thread for thread in job.threads if thread.pid == job.pid]
    leader = next((thread for thread in own if thread.tid == job.pid), None)
    has_left = job.stacks is not None and job.stacks.only_joins
    if (
        leader
        and not has_left
        and (engagement(leader.usage) > figures.HEARTBEAT or leader.rate(lambda each: each.sleeps) != 0)
    ):
        return leader
    lasting = [each for each in own if each is not leader and each.presence > figures.LASTING]
    awake = [each for each in lasting if not _is_a_helper(each) and not _only_waits_on_a_socket(each)]
    if job.stacks and has_left:
        awake = [each for each in awake if job.stacks.of_threads([(each.pid, each.tid)])]
        return max(awake, key=lambda each: engagement(each.usage), default=leader)
    # Beside a first thread, one that never sleeps is more likely to poll than to drive the GPU.
    return min((each for each in awake if not (leader and _spins(each))), key=lambda each: each.tid, default=leader)


def _is_a_helper(thread: ThreadProfile) -> bool:
    """Returns whether the thread's name shows that it belongs to a library and prepares no data."""
    # This thread passes the workers' batches on, and limits them only when it is busy itself.
    if thread.name == PINNING_NAME:
        return engagement(thread.usage) < figures.MAJORITY
    return bool(_HELPER_NAMES.match(thread.name)) or thread.name.startswith(_BACKWARD_NAME)


def _spins(thread: ThreadProfile) -> bool:
    """Returns whether the thread only polls: it always wants a CPU, but never sleeps, reads or touches new memory.

    A thread that prepares data does at least one of those.
    """
    if thread.tid == thread.pid or thread.usage.running + thread.usage.queued < figures.FULL:
        return False
    sleeps = thread.rate(lambda each: each.sleeps)
    events = thread.rate(lambda each: each.minor_faults + each.major_faults + (each.read_calls or 0)) or 0
    return (
        sleeps is not None and sleeps + events < figures.SPINNER_EVENTS and not thread.name.startswith(_BACKWARD_NAME)
    )


def _only_waits_on_a_socket(thread: ThreadProfile) -> bool:
    """Returns whether the thread waits on TCP and hardly computes. A DataLoader worker's first thread never counts."""
    is_loader = thread.name == LOADER_NAME and thread.tid == thread.pid
    return thread.usage.running < figures.HEARTBEAT and Wait.SOCKET in thread.usage.waits and not is_loader


def _without_heartbeats(
    job: JobProfile, main_thread: ThreadProfile, threads: list[ThreadProfile]
) -> list[ThreadProfile]:
    """Counts a heartbeat's wait on its socket as rest, so that it is not blamed on the network.

    A loader that waits for a slow server computes just as little. Such threads keep their waits if they fetch data,
    and no other thread is busy enough to be the loader.
    """
    light = [each for each in threads if _only_waits_on_a_socket(each)]
    has_another_loader = any(engagement(each.usage) >= figures.MAJORITY for each in threads if each not in light)
    if not has_another_loader and _fetch_data(job, main_thread, light):
        return threads
    return [_resting(each) if each in light else each for each in threads]


def _fetch_data(job: JobProfile, main_thread: ThreadProfile, threads: Sequence[ThreadProfile]) -> bool:
    """Returns whether these threads fetch the job's data rather than send heartbeats.

    There must be several, which receive more than a heartbeat does and wake about as often as the main thread.
    """
    wakes = [rate for each in threads if (rate := each.rate(attrgetter("sleeps")))]
    received = job.readings.rate(lambda each: each.network.get("received_bytes")) or 0
    return (
        len(wakes) > 1
        and received >= figures.BYTES_OF_A_FETCH * sum(wakes)
        and sum(wakes) * figures.WAKES_FOR_A_BATCH >= (main_thread.rate(attrgetter("sleeps")) or 0)
    )


def _resting(thread: ThreadProfile) -> ThreadProfile:
    """Returns the thread with its waits on TCP relabelled as handoffs, which blame no resource."""
    usage = thread.usage
    waits = usage.waits | {Wait.SOCKET: 0, Wait.HANDOFF: usage.waiting(Wait.HANDOFF, Wait.SOCKET)}
    return replace(thread, usage=replace(usage, waits=waits))


def _with_backward(usage: ThreadUsage, backward: list[ThreadProfile]) -> ThreadUsage:
    """Returns the main thread's usage with the CPU time of PyTorch's backward threads counted as its own.

    The main thread sleeps meanwhile, so that time is taken off its waits. The CPU time is exact and the waits are only
    sampled, so it comes off the locks and hidden waits first, and any remainder off the others.
    """
    on_lock, asleep = usage.waiting(Wait.LOCK, Wait.HIDDEN), sum(usage.waits.values())
    extra = min(max((thread.usage.running * thread.presence for thread in backward), default=0), asleep)
    if not extra:
        return usage
    from_lock = min(extra, on_lock)

    def left(wait: Wait, share: float) -> float:
        if wait in (Wait.LOCK, Wait.HIDDEN):
            return share * (1 - from_lock / on_lock)
        return share * (1 - (extra - from_lock) / (asleep - on_lock)) if extra > from_lock else share

    waits = {wait: left(wait, share) for wait, share in usage.waits.items() if share}
    return replace(usage, running=usage.running + extra, waits=waits)


def _workers(job: JobProfile, threads: list[ThreadProfile], main: Stage) -> Stage | None:
    """Picks the busiest threads as the loader stage, with enough short-lived ones to cover a part of the window.

    If those are not busy themselves, threads that take turns on one core are preferred.
    """
    chosen: list[ThreadProfile] = []
    for thread in sorted(threads, key=lambda each: engagement(each.usage), reverse=True):
        if _lasts(chosen) and engagement(thread.usage) < figures.MOST * engagement(mean_usage(chosen)):
            break
        chosen.append(thread)
    if not _lasts(chosen):
        return None
    # Where loader processes are as busy as some thread of the main process, that thread is a bystander.
    if _lasts(apart := [thread for thread in chosen if thread.pid != job.pid]):
        chosen = apart
    stage = Stage(threads=tuple(chosen), usage=mean_usage(chosen), size=_at_a_time(job, chosen))
    return _taking_turns(threads, main) or stage if engagement(stage.usage) < figures.MOST else stage


def _lasts(threads: Sequence[ThreadProfile]) -> bool:
    """Returns whether the threads together were present for long enough to be a stage."""
    return sum(each.presence for each in threads) >= figures.LASTING


def _at_a_time(job: JobProfile, threads: Sequence[ThreadProfile]) -> int:
    """Returns how many workers run at once. Threads of the main process count singly, and other processes as one."""
    workers = {each.tid: each.tid if each.pid == job.pid else each.pid for each in threads}
    counts = [
        len({workers[each.tid] for each in seen.threads if each.tid in workers}) for _, seen in job.readings.samples
    ]
    # A reading in which workers were replaced holds both the old and the new ones.
    usual = median_high([count for count in counts if count] or [1])
    is_replaced = len(set(workers.values())) > max(counts)
    return (
        max(round(sum(each.presence for each in threads if each.tid == workers[each.tid])), 1) if is_replaced else usual
    )


def _taking_turns(threads: list[ThreadProfile], main: Stage) -> Stage | None:
    """Returns a stage of threads of one process that together fill just one core, as under Python's global lock.

    The main thread counts toward that core if it is in the same process.
    """
    for pid in {thread.pid for thread in threads}:
        pool = [thread for thread in threads if thread.pid == pid and thread.usage.running > figures.TAKES_A_TURN]
        running = sum(thread.usage.running * thread.presence for thread in pool)
        with_main = running + (main.usage.running if pid == main.threads[0].pid else 0)
        if len(pool) > 1 and running > figures.MAJORITY and abs(with_main - 1) < 2 * figures.SAMPLING_ERROR:
            size = max(round(sum(thread.presence for thread in pool)), 1)
            return Stage(
                threads=tuple(pool), usage=ThreadUsage(running=min(with_main, 1)), size=size, shares_a_lock=True
            )
    return None


def _brief_children(job: JobProfile) -> Stage | None:
    """Returns a stage for child processes that are too short-lived to be seen, such as one decoder for each sample.

    The kernel adds their CPU time to their parents' counters, so the parents stand in for them.
    """
    parents = [thread for thread in job.threads if thread.children >= figures.NOTEWORTHY]
    if not _lasts(parents):
        return None
    count = _at_a_time(job, parents)
    running = min(sum(each.children * each.presence for each in parents) / count, 1)
    # The kernel does not pass on the children's waits for a CPU. With more parents than cores, some must be waiting.
    cores = allowed_cores(parents) or count
    queued = min(running * (max(count / cores, 1) - 1), 1 - running)
    return Stage(
        threads=tuple(parents), usage=ThreadUsage(running=running, queued=queued), size=count, is_brief_children=True
    )
