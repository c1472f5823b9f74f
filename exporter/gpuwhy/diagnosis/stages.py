"""Sorts a job's threads into the one that drives the GPU, the workers that feed it, and helpers that do neither."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from gpuwhy.diagnosis import figures
from gpuwhy.model.job import Wait
from gpuwhy.signals.job import JobProfile, ThreadProfile, Usage, mean_usage

READING = (Wait.READ, Wait.DISK, Wait.REMOTE_READ)
WRITING = (Wait.WRITE, Wait.REMOTE_WRITE)
BLOCKED = (*READING, *WRITING, Wait.RECLAIM, Wait.SOCKET)
UNSEEN = (Wait.HIDDEN, Wait.POLL)
FOR_OTHER_THREADS = (Wait.HANDOFF, Wait.LOCK, *UNSEEN)

_HELPER_NAMES = re.compile(r"cuda|NCCL|pt_nccl|pt_gloo|gloo_|pt_tcpstore|jemalloc|ZMQbg")
_LOADER_NAME = "pt_data_worker"
# PyTorch runs the backward pass on these while the main thread waits for them.
_BACKWARD_NAME = "pt_autograd"


@dataclass(frozen=True, kw_only=True)
class Stage:
    threads: tuple[ThreadProfile, ...]
    usage: Usage
    is_main: bool = False
    shares_a_lock: bool = False
    """Threads that take turns on one core between them, as under Python's global lock."""

    @property
    def size(self) -> int:
        """Threads at a time: one worker that is replaced every epoch counts once."""
        return max(round(sum(thread.presence for thread in self.threads)), 1)


@dataclass(frozen=True, kw_only=True)
class Pipeline:
    job: JobProfile
    main: Stage
    workers: Stage | None
    """The most engaged ones. Idle helpers would only dilute them."""
    spinning: tuple[ThreadProfile, ...]

    @property
    def gap(self) -> float:
        """The GPU's idle share. Without a GPU, only a thread that is held up most of the time can be the limit."""
        return 1 if self.job.idle is None else self.job.idle

    @property
    def busiest_thread(self) -> float:
        """The CPU share of the busiest thread that lasts and does more than spin."""
        lasting = [each for each in self.job.threads if each.presence > figures.LASTING and each not in self.spinning]
        return max((thread.usage.running for thread in lasting), default=0)

    @property
    def awaits_requests(self) -> bool:
        return self.main.usage.waiting(Wait.REQUESTS) >= figures.HALF * self.gap

    @cached_property
    def own_work(self) -> Usage | None:
        """The main thread's time without its waiting for the GPU, which CUDA does by spinning.

        It is None where both readings fit, as for a thread that runs half the time beside a half-busy GPU.
        """
        usage, gap, tolerance = self.main.usage, self.gap, figures.SAMPLING_ERROR
        busy, on_cpu = 1 - gap, usage.running + usage.queued
        # A thread that blocks instead is occupied for about as long as the GPU idles, and a little ahead of it.
        beyond_the_gap = on_cpu + usage.waiting(*BLOCKED) - gap
        if not on_cpu or (on_cpu < busy - 2 * tolerance and beyond_the_gap <= 2 * tolerance):
            return usage
        if -tolerance <= beyond_the_gap <= 2 * tolerance:
            return usage if on_cpu > busy + tolerance or on_cpu < figures.ENOUGH_TO_BLAME * gap else None
        own = max(on_cpu - busy, 0) / on_cpu
        return replace(usage, running=usage.running * own, queued=usage.queued * own, in_kernel=usage.in_kernel * own)


def engagement(usage: Usage) -> float:
    """The share of time in which a thread had something to do, whether it could do it or not."""
    return usage.running + usage.queued + usage.waiting(*BLOCKED)


def busiest_pipeline(processes: Iterable[JobProfile]) -> Pipeline | None:
    """Of several processes on one GPU, the one that does the most. Others only hold memory, or are its workers."""
    watched = (pipeline_of(job) for job in processes if job.seconds >= figures.WARM_UP_SECONDS)
    return max(
        filter(None, watched),
        key=lambda each: sum(engagement(thread.usage) * thread.presence for thread in each.job.threads),
        default=None,
    )


def pipeline_of(job: JobProfile) -> Pipeline | None:
    leader = next((thread for thread in job.threads if thread.tid == job.pid), None)
    if leader is None:
        return None
    spinning = tuple(filter(_spins, job.threads))
    others = [
        _without_idle_sockets(thread)
        for thread in job.threads
        if thread is not leader and thread not in spinning and not _HELPER_NAMES.match(thread.name)
    ]
    backward = [thread for thread in others if thread.pid == job.pid and thread.name.startswith(_BACKWARD_NAME)]
    others = [thread for thread in others if thread not in backward]
    driver = _driver(leader, others)
    others = [thread for thread in others if thread is not driver]
    main = Stage(threads=(driver, *backward), usage=_with_backward(driver.usage, backward), is_main=True)
    return Pipeline(job=job, main=main, workers=_workers(others, main), spinning=spinning)


def _spins(thread: ThreadProfile) -> bool:
    """A polling thread never sleeps, reads or touches new memory. A thread that prepares data does."""
    sleeps = thread.rate(lambda each: each.sleeps)
    return (
        thread.tid != thread.pid
        and not thread.name.startswith(_BACKWARD_NAME)
        and thread.usage.running + thread.usage.queued > figures.NEVER_RESTS
        and sleeps is not None
        and sleeps < figures.SPINNER_SLEEPS
        and (thread.rate(lambda each: each.minor_faults + each.major_faults + (each.read_calls or 0)) or 0)
        < figures.SPINNER_EVENTS
    )


def _without_idle_sockets(thread: ThreadProfile) -> ThreadProfile:
    usage = thread.usage
    is_loader = thread.name == _LOADER_NAME and thread.tid == thread.pid
    if usage.running >= figures.HEARTBEAT or is_loader or Wait.SOCKET not in usage.waits:
        return thread
    waits = usage.waits | {Wait.SOCKET: 0, Wait.HANDOFF: usage.waiting(Wait.HANDOFF, Wait.SOCKET)}
    return replace(thread, usage=replace(usage, waits=waits))


def _driver(leader: ThreadProfile, others: list[ThreadProfile]) -> ThreadProfile:
    """The first thread, unless that only waits for another one to end."""
    if engagement(leader.usage) > figures.ONLY_JOINS or leader.rate(lambda each: each.sleeps) != 0:
        return leader
    awake = [thread for thread in others if thread.pid == leader.pid and thread.presence > figures.MOSTLY_THERE]
    return min(awake, key=lambda thread: thread.tid, default=leader)


def _with_backward(usage: Usage, backward: list[ThreadProfile]) -> Usage:
    waiting = usage.waiting(Wait.LOCK, Wait.HIDDEN)
    extra = min(max((thread.usage.running * thread.presence for thread in backward), default=0), waiting)
    if not extra:
        return usage
    rest = {wait: usage.waiting(wait) * (1 - extra / waiting) for wait in (Wait.LOCK, Wait.HIDDEN)}
    return replace(usage, running=usage.running + extra, waits=usage.waits | rest)


def _workers(threads: list[ThreadProfile], main: Stage) -> Stage | None:
    """Picks the busiest threads as the loader stage, and enough short-lived ones to cover a part of the window."""
    chosen: list[ThreadProfile] = []
    for thread in sorted(threads, key=lambda each: engagement(each.usage), reverse=True):
        enough = sum(each.presence for each in chosen) >= figures.LASTING
        if enough and engagement(thread.usage) < figures.ALIKE * engagement(mean_usage(chosen)):
            break
        chosen.append(thread)
    if sum(each.presence for each in chosen) < figures.LASTING:
        return None
    # Where loader processes are as engaged as some thread of the main process, the thread is a bystander.
    apart = [thread for thread in chosen if thread.pid != main.threads[0].pid]
    if sum(each.presence for each in apart) >= figures.LASTING:
        chosen = apart
    stage = Stage(threads=tuple(chosen), usage=mean_usage(chosen))
    return _taking_turns(threads, main) or stage if engagement(stage.usage) < figures.ALIKE else stage


def _taking_turns(threads: list[ThreadProfile], main: Stage) -> Stage | None:
    for pid in {thread.pid for thread in threads}:
        pool = [thread for thread in threads if thread.pid == pid and thread.usage.running > figures.TAKES_A_TURN]
        running = sum(thread.usage.running * thread.presence for thread in pool)
        with_main = running + (main.usage.running if pid == main.threads[0].pid else 0)
        if len(pool) > 1 and running > figures.POOL_RUNS and abs(with_main - 1) < figures.ONE_CORE_TOLERANCE:
            return Stage(threads=tuple(pool), usage=Usage(running=min(with_main, 1)), shares_a_lock=True)
    return None
