"""Blames threads whose computing keeps the GPU waiting, and names a pattern where the evidence singles one out."""

import re
from collections import defaultdict
from dataclasses import replace

from gpuwhy.diagnosis.case import Holdup, when_threads_are
from gpuwhy.diagnosis.evidence import (
    BehindOwnThreads,
    BriefChildren,
    Compilers,
    Evidence,
    GlobalLock,
    OnCpu,
    ReadsItsData,
    ThreadActivity,
    ThreadPools,
    ThreadsSpend,
    TinyKernels,
    VramSwings,
    Workers,
    WorkersReplaced,
)
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import LOADER_NAME, Pipeline, engagement
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.cores import Cores
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.places import PlaceKind, StepPhase
from gpuwhy.signals.stacks import Shares, share_of

_COMPILERS = re.compile(r"cc1(plus)?|ptxas|nvcc|cicc|cudafe\+\+|fatbinary|hipcc|clang(\+\+|-\d+)?")
_PATTERN_OF = {
    PlaceKind.GC: Pattern.GARBAGE_COLLECTION,
    PlaceKind.EMPTY_CACHE: Pattern.ALLOCATOR_CHURN,
    PlaceKind.COMPILE: Pattern.COMPILING,
    PlaceKind.SYNC: Pattern.HOST_SYNC,
    PlaceKind.REPEATED_SYNC: Pattern.HOST_SYNC,
    PlaceKind.HOST: Pattern.HOST_COMPUTE,
    PlaceKind.NUMERIC: Pattern.HOST_COMPUTE,
    PlaceKind.PLAIN: Pattern.HOST_COMPUTE,
}


@when_threads_are(ThreadActivity.COMPUTING)
def main_thread_computes(facts: GpuFacts, holdup: Holdup) -> Finding | None:
    """Gives `cpu_main` if the holdup is the main thread's computing.

    It also fires if the busy workers are no DataLoader's and the job runs compilers, since waiting for a compiler
    counts as the main thread's own work.
    """
    pipeline = holdup.pipeline
    if not holdup.stage.is_main:
        compilers = _compilers(pipeline)
        is_compiling = compilers and not any(thread.name == LOADER_NAME for thread in holdup.stage.threads)
        if not compilers or not is_compiling:
            return None
        return holdup.finding(Cause.CPU_MAIN, compilers, pattern=Pattern.COMPILING, confidence=Confidence.MEDIUM)
    pattern, evidence = _main_pattern(facts, pipeline)
    usage = pipeline.main.usage
    on_cpu = usage.running + usage.queued
    time = OnCpu(on_cpu, holdup.share) if on_cpu > holdup.share + figures.SAMPLING_ERROR else holdup.evidence
    return replace(holdup.finding(Cause.CPU_MAIN, pattern=pattern), evidence=(time, *evidence))


@when_threads_are(ThreadActivity.COMPUTING)
def workers_compute(facts: GpuFacts, holdup: Holdup) -> Finding:
    """Gives `cpu_loader` if the holdup is the workers' computing.

    The patterns advise on data loaders, so none is named for a server, or if the workers are blamed on a guess.
    """
    stage, cores = holdup.stage, facts.host.cores.seen_by(holdup.job, holdup.stage.threads)
    free = _free_cores(holdup, cores)
    pattern, evidence = _loader_pattern(holdup, cores, free)
    # The holdup's share includes the time in which the job's own threads keep each other from a CPU.
    queued = holdup.share - stage.usage.running
    time = (
        ThreadsSpend(False, ThreadActivity.COMPUTING, min(holdup.share, stage.usage.running)),
        *([BehindOwnThreads(queued)] if queued >= figures.NOTEWORTHY else []),
    )
    is_a_guess = holdup.confidence is Confidence.LOW and not stage.is_brief_children
    is_summed = stage.shares_a_lock or stage.is_brief_children
    return replace(
        holdup.finding(Cause.CPU_LOADER, pattern=None if facts.serves or is_a_guess else pattern),
        evidence=(*(() if is_summed else time), *evidence, Workers(stage.size, free)),
    )


def _main_pattern(facts: GpuFacts, pipeline: Pipeline) -> tuple[Pattern | None, tuple[Evidence, ...]]:
    """Returns the pattern of the main thread's computing, if one stands out, and the evidence for it.

    Running compilers come first, then a specific pattern in the stacks, then the thread's reads. Allocator churn and
    launch overhead are inferred from counters alone, so they come last.
    """
    thread, activity = pipeline.main.threads[0], facts.activity
    if compilers := _compilers(pipeline):
        return Pattern.COMPILING, (compilers,)
    in_stacks = _pattern_in_stacks(work := pipeline.host_work)
    if in_stacks and in_stacks is not Pattern.HOST_COMPUTE:
        return in_stacks, ()
    reads = thread.rate(lambda each: each.read_calls) or 0
    if reads >= figures.LOADER_READS and not pipeline.loader_count and not facts.serves:
        return Pattern.LOADING_IN_MAIN, (ReadsItsData(reads),)
    # Only tensor code launches kernels, so launch overhead is ruled out if the stacks mostly blame other lines.
    if in_stacks or share_of(work, PlaceKind.TENSORS) < figures.MAJORITY * sum(work.values()):
        return in_stacks, ()
    # Loading, compiling and tuning all touch new host memory. The two patterns below do not.
    if (thread.rate(lambda each: each.minor_faults) or 0) >= figures.NEW_MEMORY_FAULTS:
        return None, ()
    in_kernel = thread.usage.in_kernel
    if activity.vram_falls >= figures.NOTEWORTHY and in_kernel >= figures.ENOUGH_TO_BLAME * pipeline.gap:
        return Pattern.ALLOCATOR_CHURN, (VramSwings(activity.vram_falls, in_kernel),)
    sms = activity.units.get("sm", 1) / facts.busy if facts.busy >= figures.BUSY_UNDER_LAUNCHES else 1
    return (Pattern.LAUNCH_OVERHEAD, (TinyKernels(sms),)) if sms < figures.MAJORITY else (None, ())


def _pattern_in_stacks(work: Shares) -> Pattern | None:
    """Returns the pattern that accounts for more than half of the blamed time, if there is one."""
    shares: dict[Pattern | None, float] = defaultdict(float)
    for place, share in work.items():
        is_loading = place.phase is StepPhase.FETCHING and place.kind is not PlaceKind.GC
        shares[Pattern.LOADING_IN_MAIN if is_loading else _PATTERN_OF.get(place.kind)] += share
    return next((each for each, share in shares.items() if share > figures.MAJORITY * sum(work.values())), None)


def _loader_pattern(holdup: Holdup, cores: Cores, free: float | None) -> tuple[Pattern | None, tuple[Evidence, ...]]:
    """Returns the pattern of the workers' computing, if one stands out, and the evidence for it.

    `free` is the number of idle cores that the job could still use.
    """
    job, stage = holdup.job, holdup.stage
    if stage.is_brief_children:
        return Pattern.DECODER_PROCESSES, (BriefChildren(stage.usage.running * stage.size),)
    if stage.shares_a_lock:
        return Pattern.LOADER_THREADS, (GlobalLock(stage.size),)
    pids = {thread.pid for thread in stage.threads}
    if job.pid in pids:  # Parallel threads in the main process belong to a loader whose settings gpuwhy does not know.
        return None, ()
    pooled = [each for each in job.threads if each.pid in pids and engagement(each.usage) >= figures.LASTING]
    threads = round(sum(each.presence for each in pooled))
    if threads >= figures.THREADS_OF_A_POOL * stage.size and stage.usage.queued >= figures.NOTEWORTHY:
        return Pattern.THREAD_POOLS, (ThreadPools(threads, len(cores.allowed)),)
    if len(pids) >= figures.GENERATIONS_OF_WORKERS * stage.size:
        is_another_program = all(thread.name not in (LOADER_NAME, job.name) for thread in stage.threads)
        return Pattern.DECODER_PROCESSES if is_another_program else Pattern.WORKER_RESTARTS, (
            WorkersReplaced(len(pids)),
        )
    # Workers that were replaced once may or may not be the trouble, and the last two patterns need `free`.
    if len(pids) >= 2 * stage.size or free is None:
        return None, ()
    return Pattern.FEW_WORKERS if free >= figures.A_FREE_CORE else Pattern.NO_FREE_CORES, ()


def _free_cores(holdup: Holdup, cores: Cores) -> float | None:
    """Returns how many more cores the workers could use within their affinity and the job's quota, if known."""
    free = sum(1 - busy for busy in cores.allowed.values()) if cores.allowed else None
    cgroup = holdup.job.readings.latest.cgroup
    if cgroup and (quota := cgroup.quota):
        free = min(quota.cores - cores.used, quota.cores if free is None else free)
    return None if free is None else max(free, 0)


def _compilers(pipeline: Pipeline) -> Compilers | None:
    """Returns the compilers among the job's processes, if together they use a noteworthy share of a core."""
    running = [each for each in pipeline.job.threads if _COMPILERS.fullmatch(each.name)]
    cores = sum(each.usage.running * each.presence for each in running)
    return Compilers(tuple(sorted({each.name for each in running}))) if cores >= figures.NOTEWORTHY else None
