"""Threads that run all the time, and threads that could run but may not."""

from gpuwhy.diagnosis.scene import PROFILE_COMMAND, Scene
from gpuwhy.model.cause import Cause
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.cores import cores_of
from gpuwhy.signals.series import share
from gpuwhy.text import counted, percent

_THROTTLED_PERIODS = 0.25
_FULL = 0.85


def computing(scene: Scene, running: float) -> Finding:
    evidence = scene.spends("computing", running)
    if scene.stage.is_main:
        return Finding(
            cause=Cause.CPU_MAIN,
            title="CPU, in the thread that drives the GPU",
            evidence=(evidence,),
            action="move preprocessing into DataLoader workers; if it is there already, use a larger batch or"
            f" torch.compile. `py-spy top --pid {scene.job.pid}` shows which",
        )
    cores = cores_of(scene.window, scene.job, scene.stage)
    free = sum(1 - busy for busy in cores.allowed.values()) if cores.allowed else None
    cgroup = scene.job.readings.latest.cgroup
    if cgroup and (quota := cgroup.quota):
        free = min(quota.cores - cores.used, quota.cores if free is None else free)
    if scene.stage.shares_a_lock:
        evidence = f"{scene.stage.size} loader threads take turns on one core, as under Python's global lock"
        action = "load in worker processes instead of threads (DataLoader num_workers)"
    elif len(scene.stage.threads) >= 3 * scene.stage.size:
        action = "keep the workers between epochs (persistent_workers=True), then add more"
    elif free is None or free >= 0.7:
        action = "add DataLoader workers (num_workers)"
    else:
        action = (
            "make preprocessing cheaper: cache decoded samples or decode on the GPU; no core is free for more workers"
        )
    room = "" if free is None else f", with {max(free, 0):.1f} cores free for the job"
    return Finding(
        cause=Cause.CPU_LOADER,
        title="CPU, in the data loader",
        evidence=(evidence, f"{counted(scene.stage.size, 'worker')} at work{room}"),
        action=action,
    )


def denied(scene: Scene, queued: float) -> Finding | None:
    """A quota and a crowd look the same from the thread. None if the crowd is the job's own workers."""
    evidence = scene.spends("runnable but not running", queued)
    throttled = throttled_share(scene)
    if scene.cgroup.quota and throttled is not None and throttled >= _THROTTLED_PERIODS:
        return Finding(
            cause=Cause.CPU_QUOTA,
            title="CPU, held by a quota",
            evidence=(
                evidence,
                f"the cgroup allows {scene.cgroup.quota.cores:.2g} cores and was throttled"
                f" in {percent(throttled)} of its periods",
            ),
            action="raise or remove the job's CPU limit; more workers will not help",
        )
    cores = cores_of(scene.window, scene.job, scene.stage)
    allowed, others, used = cores.allowed, cores.others, cores.used
    idle_elsewhere = sum(1 - busy for busy in others.values())
    allowed_busy = share(sum(allowed.values()), len(allowed))
    if allowed_busy is not None and allowed_busy >= _FULL and idle_elsewhere >= 0.5:
        return Finding(
            cause=Cause.CPU_AFFINITY,
            title="CPU, confined to too few cores",
            evidence=(
                evidence,
                f"{counted(len(allowed), 'core')} allowed and {percent(allowed_busy)} busy,"
                f" while {idle_elsewhere:.1f} other cores idle",
            ),
            action=f"give the job more cores (--cpus-per-task, or its cpuset); see `taskset -acp {scene.job.pid}`",
        )
    if allowed and used >= 0.75 * sum(allowed.values()) and (allowed_busy or 0) >= _FULL:
        return None
    crowd = f"its {counted(len(allowed), 'core')} are {percent(allowed_busy or 0)} busy, and it gets {used:.1f} of them"
    if allowed_busy is not None and allowed_busy < 0.6:
        return Finding(
            cause=Cause.UNKNOWN,
            title="threads wait for a CPU although cores are free",
            evidence=(evidence, crowd),
            action=f"look for a CPU limit that gpuwhy cannot see, then profile with {PROFILE_COMMAND}",
            confidence=Confidence.LOW,
        )
    return Finding(
        cause=Cause.CPU_CONTENTION,
        title="CPU, crowded out by other processes",
        evidence=(evidence, crowd) if allowed else (evidence,),
        action="find the other load with `pidstat -u 5 1` and move it, or reserve cores for the job",
        confidence=Confidence.HIGH if allowed and scene.job.readings.latest.cgroup else Confidence.LOW,
    )


def throttled_share(scene: Scene) -> float | None:
    return share(
        scene.cgroup_rate(lambda cgroup: cgroup.quota.throttled_periods if cgroup.quota else None),
        scene.cgroup_rate(lambda cgroup: cgroup.quota.periods if cgroup.quota else None),
    )
