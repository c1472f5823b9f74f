"""Recognizes a job that is short of RAM.

To a thread, swapping and a thrashing page cache look like a slow disk. Only the memory counters tell them apart.
"""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis.evidence import AtMemoryLimit, Evidence, MemoryStalls, Swapping, Use
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.part import Holdup
from gpuwhy.diagnosis.stages import Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile

_SMALLEST_PAGE = 4096


def swapping(facts: GpuFacts, holdup: Holdup) -> Finding | None:
    swap, pattern = _swap_evidence(facts, holdup.job, holdup.stage), _pattern(facts, holdup.job)
    return holdup.finding("swapping", Cause.SWAP, holdup.evidence, swap, pattern=pattern) if swap else None


def thrashing(facts: GpuFacts, holdup: Holdup) -> Finding:
    """Gives `memory_pressure`: surely if the job is seen to stall on memory, less so if only its refaults show it."""
    job = holdup.job
    stalls = _stalls_on_memory(job, holdup.stage, holdup.share)
    pressure = _pressure(job)
    limit = _reached_limit(job)
    evidence: list[Evidence] = []
    if stalls and pressure:
        evidence.append(MemoryStalls(min(pressure, 1)))
    if limit:
        evidence.append(AtMemoryLimit(limit, _refaults_per_second(job), facts.host.memory.memory_available_bytes or 0))
    return holdup.finding(
        "thrashing",
        Cause.MEMORY_PRESSURE,
        holdup.evidence,
        *evidence,
        pattern=_pattern(facts, job),
        confidence=Confidence.HIGH if stalls else Confidence.MEDIUM,
    )


def _pattern(facts: GpuFacts, job: JobProfile) -> Pattern | None:
    """The job's limit may be out of sight, so the node is blamed only if its own RAM is seen to be nearly full."""
    available, size = facts.host.memory.memory_available_bytes, facts.host.memory.memory_size_bytes
    is_short = available is not None and size and available < figures.NOTEWORTHY * size
    return Pattern.HOST_MEMORY if is_short and _reached_limit(job) is None else None


def kind_of_paging(facts: GpuFacts, job: JobProfile, stage: Stage, share: float) -> Use | None:
    """Returns SWAPPING or THRASHING if a lack of memory explains the stage's time on disks and in the kernel.

    `share` is that part of the stage's time.
    """
    if _swap_evidence(facts, job, stage):
        return Use.SWAPPING
    # The kernel counts few of the refaults in read() as pressure, so rereading counts by itself. It is the fault of the
    # job's limit only if the host has RAM to spare.
    has_room = (facts.host.memory.memory_available_bytes or 0) >= (_reached_limit(job) or 0)
    return Use.THRASHING if _stalls_on_memory(job, stage, share) or (_rereads(job) and has_room) else None


def _swap_evidence(facts: GpuFacts, job: JobProfile, stage: Stage) -> Swapping | None:
    """Returns evidence if the job has major faults, has pages in swap, and the host swaps in enough to match.

    All three signs are needed, since memory-mapped files also fault and a neighbour may be the one that swaps.
    """
    faults, traffic = _major_faults(job), facts.host.swap_in_rate or 0
    swapped = max((each.swap_bytes or 0 for thread in stage.threads for each in thread.intervals), default=0)
    if faults < figures.MAJOR_FAULTS or not swapped or traffic < figures.NOTEWORTHY * faults * _SMALLEST_PAGE:
        return None
    return Swapping(faults, swapped, traffic, _reached_limit(job))


def _stalls_on_memory(job: JobProfile, stage: Stage, share: float) -> bool:
    """Returns whether the threads are seen in reclaim for half of `share`, or the job suffers from memory pressure."""
    if stage.usage.waiting(Wait.RECLAIM) >= figures.MAJORITY * share:
        return True
    # The pressure of a shared cgroup may be a neighbour's, so the job itself must show a sign too.
    return _pressure(job) >= figures.NOTEWORTHY and (_rereads(job) or _major_faults(job) >= figures.MAJOR_FAULTS)


def _rereads(job: JobProfile) -> bool:
    """Returns whether the job is at its memory limit and mostly reads pages that were evicted before.

    Reaching the limit is normal for any job that streams files. Reading the same pages again and again is not.
    """
    if _reached_limit(job) is None:
        return False
    pages_read = (job.total_rate(lambda each: each.disk_read_bytes) or 0) / _SMALLEST_PAGE
    return _refaults_per_second(job) > max(figures.BACKGROUND_IO / _SMALLEST_PAGE, figures.MAJORITY * pages_read)


def _major_faults(job: JobProfile) -> float:
    return job.total_rate(lambda each: each.major_faults) or 0


def _pressure(job: JobProfile) -> float:
    """Returns the share of time in which some task of the job's cgroup stalled on memory."""
    return job.cgroup_rate(lambda cgroup: cgroup.pressure_seconds.get("memory")) or 0


def _refaults_per_second(job: JobProfile) -> float:
    return job.cgroup_rate(lambda cgroup: cgroup.memory.refaults if cgroup.memory else None) or 0


def _reached_limit(job: JobProfile) -> int | None:
    reached = job.cgroup_rate(lambda cgroup: cgroup.memory.times_reached if cgroup.memory else None)
    return job.cgroup.memory.bytes if reached and job.cgroup.memory else None
