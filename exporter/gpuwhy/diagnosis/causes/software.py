"""Explains why a GPU waits although no resource holds the job's threads up."""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import serving
from gpuwhy.diagnosis.evidence import (
    Evidence,
    Frozen,
    OnCpu,
    OtherThreads,
    SharedMemory,
    SpinningThreads,
    ThreadActivity,
    ThreadsSpend,
)
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import UNSEEN, Pipeline, engagement
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import ThreadUsage

# These are the waits in which a thread needs none of the host's resources.
_RESTS = {
    Wait.REQUESTS: ThreadActivity.ON_REQUESTS,
    Wait.LOCK: ThreadActivity.ON_A_LOCK,
    Wait.SLEEP: ThreadActivity.SLEEPING,
    Wait.STOPPED: ThreadActivity.STOPPED,
    Wait.HANDOFF: ThreadActivity.ON_A_HANDOFF,
}
# Docker gives a container's /dev/shm this size by default.
_DOCKERS_SHARED_MEMORY = 64 * 2**20


def paused(case: Case) -> Finding | None:
    """Gives `no_work` with the pattern `paused` if the GPU waits and the job is frozen or stopped.

    A stopped main thread must have been so for about half of the GPU's idle time, and in the newest reading too.
    """
    pipeline = case.pipeline
    if not pipeline or case.facts.is_fed:
        return None
    cgroup, stopped = pipeline.job.readings.latest.cgroup, pipeline.main.usage.waiting(Wait.STOPPED)
    if cgroup and cgroup.is_frozen:
        return Finding(Cause.NO_WORK, (Frozen(),), pattern=Pattern.PAUSED)
    is_still_stopped = Wait.STOPPED in pipeline.main.threads[0].intervals[-1].waits
    if is_still_stopped and stopped >= figures.ENOUGH_TO_BLAME * pipeline.gap:
        evidence = (ThreadsSpend(True, ThreadActivity.STOPPED, stopped),)
        return Finding(Cause.NO_WORK, evidence, pattern=Pattern.PAUSED, explains=stopped / pipeline.gap)
    return None


def nothing_to_do(case: Case) -> Finding | None:
    """Gives `no_work` if a process holds the GPU but leaves it unused, and no requests wait.

    The pattern is `shm_full` if the job's /dev/shm has no room for another batch, which stops a data loader.
    """
    facts, pipeline = case.facts, case.pipeline
    if not pipeline or not case.has_stopped_working or serving.queue(facts):
        return None
    # Workers that work between waits which cannot be seen may be filling a batch.
    workers = pipeline.workers.usage if pipeline.workers else ThreadUsage()
    if min(workers.running, workers.waiting(*UNSEEN)) >= figures.NOTEWORTHY:
        return None
    memory, is_full = _shared_memory(facts, pipeline)
    evidence = (*_thread_evidence(pipeline), *([memory] if memory else []))
    return Finding(
        Cause.NO_WORK, evidence, Confidence.MEDIUM, Pattern.SHM_FULL if is_full else None, stage=pipeline.main
    )


def light_load(case: Case) -> Finding | None:
    """Gives `none` with the pattern `light_load` for a server with neither a queue nor a holdup.

    A job counts as a server by its GPU's role, or because its main thread waits for requests.
    """
    pipeline = case.pipeline
    if not pipeline or case.holdup or serving.queue(case.facts) or not (pipeline.awaits_requests or case.facts.serves):
        return None
    return Finding(Cause.NONE, _thread_evidence(pipeline), pattern=Pattern.LIGHT_LOAD, stage=pipeline.main)


def unseen_waits(case: Case) -> Finding | None:
    """Gives `unknown` if waits that cannot be seen fill about half of the GPU's idle time or more.

    Such waits may be for the network or a remote mount, so the application must not be blamed for them.
    """
    if pipeline := case.pipeline:
        stages = filter(None, (pipeline.main, pipeline.workers))
        if max(stage.usage.waiting(*UNSEEN) for stage in stages) >= figures.ENOUGH_TO_BLAME * pipeline.gap:
            return _unknown(pipeline)
    return None


def works_or_spins(case: Case) -> Finding | None:
    """Gives `unknown` if the main thread's CPU time may equally be its own work or its spinning for the GPU."""
    return _unknown(case.pipeline) if case.pipeline and not case.pipeline.own_work else None


def application_waits(case: Case) -> Finding | None:
    """Gives `application` if the main thread's sleeps, locks and other rests fill about half of the GPU's idle time.

    It fires for every job whose threads were watched. If the rests are too short, or if there is no GPU to compare them
    with, nothing shows that the application is at fault, and the rule gives `unknown`.
    """
    if not (pipeline := case.pipeline):
        return None
    main, gap = pipeline.main.usage, pipeline.gap
    least, resting = figures.ENOUGH_TO_BLAME * gap, main.waiting(*_RESTS)
    if pipeline.job.idle is None or resting < least:
        return _unknown(pipeline)
    asleep, on_a_lock = main.waiting(Wait.SLEEP), main.waiting(Wait.LOCK)
    # A thread that blocks for its GPU also waits on a lock, so a lock is named only if sleeps are too short to blame.
    if asleep < least:
        pattern = Pattern.LOCK if on_a_lock >= least else None
    else:
        pattern = Pattern.SLEEP if on_a_lock < least or abs(asleep - gap) <= abs(on_a_lock - gap) else None
    confidence = Confidence.LOW if pipeline.spinning else Confidence.MEDIUM
    return Finding(
        Cause.APPLICATION,
        _thread_evidence(pipeline),
        confidence,
        pattern,
        explains=resting / gap,
        stage=pipeline.main,
    )


def _unknown(pipeline: Pipeline) -> Finding:
    return Finding(Cause.UNKNOWN, _thread_evidence(pipeline), Confidence.LOW, stage=pipeline.main)


def _shared_memory(facts: GpuFacts, pipeline: Pipeline) -> tuple[SharedMemory | None, bool]:
    """Returns evidence on the job's /dev/shm if that may have stopped a loader, and whether it is full.

    A worker gives up on a batch that does not fit, so up to a batch's worth stays free in a /dev/shm that is full.
    """
    usage = next((each.usage for each in facts.work.workloads if pipeline.job.pid in each.pids), None)
    if not usage or not usage.shm_size_bytes or usage.shm_used_bytes is None:
        return None, False
    has_workers = any(thread.pid != pipeline.job.pid for thread in pipeline.job.threads)
    is_full = usage.shm_used_bytes >= (figures.MAJORITY if has_workers else figures.FULL) * usage.shm_size_bytes
    is_full = is_full and usage.shm_size_bytes - usage.shm_used_bytes < figures.LARGEST_BATCH_BYTES
    may_be_too_small = is_full or (has_workers and usage.shm_size_bytes <= _DOCKERS_SHARED_MEMORY)
    return SharedMemory(usage.shm_used_bytes, usage.shm_size_bytes) if may_be_too_small else None, is_full


def _thread_evidence(pipeline: Pipeline) -> tuple[Evidence, ...]:
    """Returns evidence on the main thread's rests, the longest first, then on its CPU time and the other threads."""
    main, own = pipeline.main.usage, pipeline.own_work
    waits = sorted(((main.waiting(wait), doing) for wait, doing in _RESTS.items()), key=lambda pair: -pair[0])
    may_spin = own is not None and own.running < main.running
    return (
        *(ThreadsSpend(True, doing, share) for share, doing in waits if share >= figures.NOTEWORTHY),
        OnCpu(main.running, own.running)
        if own and may_spin
        else ThreadsSpend(True, ThreadActivity.COMPUTING, main.running),
        *([OtherThreads(engagement(pipeline.workers.usage))] if pipeline.workers else []),
        *([SpinningThreads(len(pipeline.spinning))] if pipeline.spinning else []),
    )
