"""Why a GPU waits: first which threads hold it up, then what holds them up."""

from dataclasses import replace

from gpuwhy.diagnosis.ranking import at_most, rank, ruled_out
from gpuwhy.diagnosis.scene import PROFILE_COMMAND, Scene
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.model.window import Window
from gpuwhy.signals.job import JobProfile, Usage
from gpuwhy.signals.pipeline import BLOCKED, Pipeline, engagement
from gpuwhy.text import counted, percent
from gpuwhy.thresholds import Thresholds

# Workers that limit a pipeline hardly ever rest. Between the two figures they are blamed only for want of better.
_SATURATED, _ENGAGED = 0.75, 0.5
# How far two sampled shares may differ and still count as the same.
_TOLERANCE = 0.08
_WAITING_FOR_OTHERS = (Wait.HANDOFF, Wait.LOCK, Wait.POLL, Wait.HIDDEN)


def host_cause(window: Window, limits: Thresholds, job: JobProfile, pipeline: Pipeline, serves: bool) -> Finding:
    """`serves` marks an inference server without a queue, for which waiting is normal."""
    scene = Scene(window=window, limits=limits, job=job, stage=pipeline.main)
    finding = _cause(scene, pipeline, serves)
    return replace(finding, blind_spots=finding.blind_spots + _blind_spots(job))


def _cause(scene: Scene, pipeline: Pipeline, serves: bool) -> Finding:
    main = pipeline.main.usage
    # Without a GPU, only a thread that is held up for most of its time can be called the limit.
    idle = 1 if scene.job.idle is None else scene.job.idle
    # A main thread that only sleeps on a timer may be polling the workers' queue.
    waits_for_workers = main.waiting(*_WAITING_FOR_OTHERS, Wait.SLEEP) >= min(0.3 * idle, 0.1)
    workers = pipeline.workers if waits_for_workers else None
    load = engagement(workers.usage) if workers else 0
    from_workers = rank(replace(scene, stage=workers), idle, least=0.12) if workers and load >= _ENGAGED else None

    awaits_requests = main.waiting(Wait.REQUESTS) >= 0.5 * idle
    own_usage = _without_spinning(main, idle)
    from_main = None
    if own_usage and not awaits_requests and (not serves or engagement(main) >= 0.85):
        from_main = rank(replace(scene, stage=replace(pipeline.main, usage=own_usage)), idle, least=0.45 * idle)

    main_explains_all = own_usage is not None and engagement(own_usage) >= 0.8 * idle
    if from_workers and load >= _SATURATED and not (from_main and main_explains_all and load < 0.9):
        handed_over = main.waiting(*_WAITING_FOR_OTHERS) >= 0.25 * idle
        if handed_over or not from_main:
            return from_workers if handed_over else at_most(Confidence.LOW, from_workers)
    if from_main:
        # A thread that waits for its GPU spins by default, which cannot be told from work with certainty.
        unsure = from_main.cause is Cause.CPU_MAIN and engagement(main) < 0.9
        return at_most(Confidence.MEDIUM, from_main) if unsure else from_main
    if from_workers and not serves and main.waiting(*_WAITING_FOR_OTHERS) >= 0.5 * idle:
        return at_most(Confidence.LOW, from_workers)
    return _no_resource(scene, pipeline, serves or awaits_requests, undecided=own_usage is None)


def _without_spinning(usage: Usage, idle: float) -> Usage | None:
    """CUDA waits by spinning, so up to the GPU's busy share of the main thread's CPU time may be no work at all.

    None where both readings fit: a thread that runs half the time beside a half-busy GPU.
    """
    busy, on_cpu = 1 - idle, usage.running + usage.queued
    # A thread that blocks instead is occupied for about as long as the GPU idles, and a little ahead of it.
    beyond_the_gap = on_cpu + usage.waiting(*BLOCKED) - idle
    if not on_cpu or (on_cpu < busy - 2 * _TOLERANCE and beyond_the_gap <= 2 * _TOLERANCE):
        return usage
    if -_TOLERANCE <= beyond_the_gap <= 2 * _TOLERANCE:
        return usage if on_cpu > busy + _TOLERANCE or on_cpu < 0.45 * idle else None
    own = max(on_cpu - busy, 0) / on_cpu
    return replace(usage, running=usage.running * own, queued=usage.queued * own, in_kernel=usage.in_kernel * own)


def _no_resource(scene: Scene, pipeline: Pipeline, serves: bool, undecided: bool) -> Finding:
    main, idle = pipeline.main.usage, scene.job.idle
    workers = pipeline.workers.usage if pipeline.workers else Usage()
    evidence = [scene.spends("computing", main.running)]
    doings = {
        Wait.REQUESTS: "waiting for requests",
        Wait.LOCK: "waiting on a lock",
        Wait.SLEEP: "sleeping",
        Wait.STOPPED: "stopped",
        Wait.HANDOFF: "waiting on a pipe, a queue or a device",
    }
    evidence += [scene.spends(doing, share) for wait, doing in doings.items() if (share := main.waiting(wait)) >= 0.1]
    if pipeline.workers:
        evidence.append(f"the busiest other threads have work {percent(engagement(workers))} of the time")
    if pipeline.spinning:
        evidence.append(f"{counted(len(pipeline.spinning), 'thread')} only spin, and are left out")

    if idle is not None and 1 - idle <= scene.limits.idle_utilization:
        return Finding(
            cause=Cause.NO_WORK,
            title="a process holds the GPU but has nothing for it to do",
            evidence=tuple(evidence),
            action=f"if that is not meant, see where it stands with `py-spy dump --pid {scene.job.pid}`",
            confidence=Confidence.MEDIUM,
        )
    if serves:
        return Finding(cause=Cause.NONE, title="a lightly loaded server", evidence=tuple(evidence))
    unseen = max(main.waiting(Wait.HIDDEN, Wait.POLL), workers.waiting(Wait.HIDDEN, Wait.POLL)) >= 0.25
    if unseen or undecided or idle is None:
        title = "no resource is at fault, and without a GPU a wait looks like a rest"
        action = f"see where it stands with `py-spy dump --pid {scene.job.pid}`"
        if unseen or undecided:
            title = "what the threads wait for cannot be seen" if unseen else "the main thread may work or only spin"
            action = f"profile with {PROFILE_COMMAND}"
        return Finding(
            cause=Cause.UNKNOWN,
            title=title,
            evidence=tuple(evidence),
            action=action,
            confidence=Confidence.LOW,
        )
    return Finding(
        cause=Cause.APPLICATION,
        title="the application waits, and no resource is at fault",
        evidence=tuple(evidence),
        action=f"find the lock or the sleep with `py-spy dump --pid {scene.job.pid}`, or with {PROFILE_COMMAND}",
        confidence=Confidence.LOW if pipeline.spinning else Confidence.MEDIUM,
        ruled_out=ruled_out(scene, []),
    )


def _blind_spots(job: JobProfile) -> tuple[str, ...]:
    waits = {wait for thread in job.threads for wait, share in thread.usage.waits.items() if share > 0.1}
    permission = "root, or CAP_SYS_PTRACE with CAP_DAC_READ_SEARCH, would show it"
    spots = {
        f"what sleeping threads wait for, such as the network or FUSE; {permission}": Wait.HIDDEN in waits,
        f"which sockets and pipes threads poll; {permission}": Wait.POLL in waits and Wait.HIDDEN not in waits,
        f"the job's own I/O; {permission}": job.total_rate(lambda each: each.read_calls) is None,
        "the job's limits; run gpuwhy in the host's cgroup namespace": job.readings.latest.cgroup is None,
        "time spent waiting for a CPU; the kernel lacks schedstat": job.total_rate(lambda each: each.queued) is None,
    }
    return tuple(text for text, applies in spots.items() if applies)
