"""Explains why threads are runnable but get no CPU.

A quota, a narrow affinity and other processes all look the same from the thread, so the cgroup's counters and the load
of each core tell them apart.
"""

from gpuwhy.diagnosis.case import Case, Holdup, when_threads_are
from gpuwhy.diagnosis.evidence import BusyCores, Confined, FarNumaNode, ThreadActivity, Throttled
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import Stage
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.cores import Cores
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.series import share


@when_threads_are(ThreadActivity.QUEUED)
def cpu_quota(facts: GpuFacts, holdup: Holdup) -> Finding | None:
    """Gives `cpu_quota` if the threads wait for a CPU and their cgroup is throttled in enough of its periods."""
    throttled = _throttled(holdup.job)
    return holdup.finding(Cause.CPU_QUOTA, throttled) if throttled else None


@when_threads_are(ThreadActivity.QUEUED)
def too_few_cores(facts: GpuFacts, holdup: Holdup) -> Finding | None:
    """Gives `cpu_affinity` if the threads wait for a CPU, and their allowed cores are full while other cores idle."""
    confined = _confined(_cores(facts, holdup))
    return holdup.finding(Cause.CPU_AFFINITY, confined) if confined else None


@when_threads_are(ThreadActivity.QUEUED)
def crowded_cores(facts: GpuFacts, holdup: Holdup) -> Finding:
    """Gives `cpu_contention` if the threads wait for a CPU and neither a quota nor their affinity explains it.

    If their cores are mostly idle, contention cannot be the reason either, and the rule gives `unknown`.
    """
    cores = _cores(facts, holdup)
    crowd = (BusyCores(len(cores.allowed), cores.busy, cores.used),) if cores.allowed else ()
    if crowd and cores.busy < figures.MAJORITY:
        return holdup.finding(Cause.UNKNOWN, *crowd, confidence=Confidence.LOW)
    # A quota that cannot be seen would look the same.
    is_sure = crowd and holdup.job.readings.latest.cgroup
    return holdup.finding(Cause.CPU_CONTENTION, *crowd, confidence=Confidence.HIGH if is_sure else Confidence.LOW)


def crowds_itself(facts: GpuFacts, job: JobProfile, stage: Stage) -> bool:
    """Returns whether the threads wait for a CPU only because the job itself fills the cores.

    This is false if the job is throttled, or if cores outside its affinity are idle.
    """
    if _throttled(job):
        return False
    cores = facts.host.cores.seen_by(job, stage.threads)
    is_own = cores.used >= figures.MOST * sum(cores.allowed.values())
    return cores.busy >= figures.FULL and is_own and not _confined(cores)


def far_numa_node(case: Case) -> FarNumaNode | None:
    """Returns evidence if the job may not run on the GPU's NUMA node, or has hardly any of its memory there.

    A far node slows copies and preprocessing but never stops them, so it is evidence and never a cause.
    """
    pid = case.pipeline.job.pid if case.pipeline else None
    usage = next((each.usage for each in case.facts.work.workloads if pid in each.pids), None)
    local, node = usage.numa_local_ratio if usage else {}, case.facts.gpu.numa_node
    if local.get("cpu") == 0:
        return FarNumaNode(node, None)
    return FarNumaNode(node, local["memory"]) if local.get("memory", 1) < figures.NOTEWORTHY else None


def _cores(facts: GpuFacts, holdup: Holdup) -> Cores:
    return facts.host.cores.seen_by(holdup.job, holdup.stage.threads)


def _throttled(job: JobProfile) -> Throttled | None:
    """Returns evidence if the job's cgroup was throttled in at least `THROTTLED_PERIODS` of its periods."""
    throttled = share(
        job.cgroup_rate(lambda cgroup: cgroup.quota.throttled_periods if cgroup.quota else None),
        job.cgroup_rate(lambda cgroup: cgroup.quota.periods if cgroup.quota else None),
    )
    quota = job.cgroup.quota
    return Throttled(quota.cores, throttled) if quota and throttled and throttled >= figures.THROTTLED_PERIODS else None


def _confined(cores: Cores) -> Confined | None:
    """Returns evidence if the allowed cores are full while the others have idle time to spare."""
    idle_elsewhere = sum(1 - busy for busy in cores.others.values())
    if cores.busy >= figures.FULL and idle_elsewhere >= figures.A_FREE_CORE:
        return Confined(len(cores.allowed), cores.busy, idle_elsewhere)
    return None
