"""To a thread, swapping and cache thrash look like a slow disk. Only the counters beside it tell them apart."""

from gpuwhy.diagnosis.scene import Scene
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.series import Series
from gpuwhy.text import percent, size

_LEAST_FAULTS = 20
_SMALLEST_PAGE = 4096
_LEAST_PRESSURE = 0.15


def swapping(scene: Scene, share: float) -> Finding | None:
    """Needs all three: memory-mapped files also fault, and a neighbour may be the one that swaps."""
    faults = scene.job.total_rate(lambda each: each.major_faults) or 0
    swapped = max((each.swap_bytes or 0 for thread in scene.stage.threads for each in thread.intervals), default=0)
    traffic = swap_in_rate(scene) or 0
    if faults < _LEAST_FAULTS or not swapped or traffic < faults * _SMALLEST_PAGE / 4:
        return None
    limit = _reached_limit(scene)
    return Finding(
        cause=Cause.SWAP,
        title="swapping",
        evidence=(
            scene.spends("paging", share),
            f"{faults:,.0f} major faults a second; {size(swapped)} of the process is in swap,"
            f" and the host swaps in {size(traffic)}/s",
        ),
        action=f"raise the job's memory limit of {size(limit)}"
        if limit
        else "free RAM with fewer workers, less prefetch or fewer jobs, then turn swap off",
    )


def thrashing(scene: Scene, share: float) -> Finding | None:
    """Reaching a limit is normal for any job that streams files. Reading the same pages again and again is not."""
    pressure = scene.cgroup_rate(lambda cgroup: cgroup.pressure_seconds.get("memory"))
    refaults = scene.cgroup_rate(lambda cgroup: cgroup.memory.refaults if cgroup.memory else None) or 0
    limit = _reached_limit(scene)
    reclaiming = scene.stage.usage.waiting(Wait.RECLAIM) >= share / 2
    read = scene.job.total_rate(lambda each: each.disk_read_bytes) or 0
    refaulting = limit is not None and refaults > max(100, read / _SMALLEST_PAGE / 2)
    # The pressure of a shared cgroup may be a neighbour's, so the job itself must show a sign too.
    own_sign = refaulting or (scene.job.total_rate(lambda each: each.major_faults) or 0) >= _LEAST_FAULTS
    stalls = reclaiming or ((pressure or 0) >= _LEAST_PRESSURE and own_sign)
    # The kernel counts few refaults of read() as pressure. They are the limit's fault only if RAM is to be had.
    available = (scene.window.latest(Memory) or Memory()).memory_available_bytes or 0
    if not stalls and not (refaulting and available >= (limit or 0)):
        return None
    evidence = [scene.spends("reclaiming memory or reading evicted pages", share)]
    if stalls and pressure:
        evidence.append(f"the job's cgroup stalls on memory {percent(min(pressure, 1))} of the time")
    if limit:
        evidence.append(
            f"it is at its limit of {size(limit)} and needs {refaults:,.0f} evicted pages again a second,"
            f" while the host has {size(available)} available"
        )
    return Finding(
        cause=Cause.MEMORY_PRESSURE,
        title="memory pressure",
        evidence=tuple(evidence),
        action="raise the job's memory limit until its data stays cached; data that cannot fit needs faster storage"
        if limit
        else "free RAM for the page cache with fewer workers, less prefetch or fewer jobs",
        confidence=Confidence.HIGH if stalls else Confidence.MEDIUM,
    )


def swap_in_rate(scene: Scene) -> float | None:
    return Series(scene.window.samples(Paging)).rate(lambda paging: paging.swap_bytes_total.get("in"))


def swap_alibi(scene: Scene) -> str | None:
    used = (scene.window.latest(Memory) or Memory()).swap_used_bytes
    traffic = swap_in_rate(scene)
    if used is None or traffic is None:
        return None
    if not used:
        return "swap (none used)"
    return f"swap ({size(used)} used, {'not by these threads' if traffic else 'no traffic'})"


def _reached_limit(scene: Scene) -> int | None:
    reached = scene.cgroup_rate(lambda cgroup: cgroup.memory.times_reached if cgroup.memory else None)
    return scene.cgroup.memory.bytes if reached and scene.cgroup.memory else None
