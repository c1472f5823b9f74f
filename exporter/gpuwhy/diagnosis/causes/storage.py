"""Threads that are blocked on files: behind a limit, on a file server, or on a local device."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Holdup, when_threads_are
from gpuwhy.diagnosis.causes import file_servers
from gpuwhy.diagnosis.evidence import AtIoLimit, BusiestDisk, Doing, Evidence, JobIo, SmallReads
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import Stage
from gpuwhy.model.cause import Cause, Pattern
from gpuwhy.model.job import Cgroup, IoLimit, Wait
from gpuwhy.model.storage import StorageKind
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.storage import StorageSignals


@when_threads_are(Doing.READING)
def blocked_on_reads(facts: GpuFacts, holdup: Holdup) -> Finding:
    return _blocked(facts, holdup, "read", Cause.STORAGE_READ)


@when_threads_are(Doing.WRITING)
def blocked_on_writes(facts: GpuFacts, holdup: Holdup) -> Finding:
    return _blocked(facts, holdup, "write", Cause.STORAGE_WRITE)


def mostly_writes(facts: GpuFacts, job: JobProfile, stage: Stage) -> bool:
    """For waits whose direction cannot be seen: by the job's own I/O, else its limits, else the host's disks."""
    read, written = _own_rate(job, "read"), _own_rate(job, "write")
    if read is not None and written is not None:
        return written > read
    if _binding_limit(job, stage, "read") or _binding_limit(job, stage, "write"):
        return not _binding_limit(job, stage, "read")
    read, written = (
        sum(each.bytes_per_second.get(name, 0) for each in facts.host.storage) for name in ("read", "write")
    )
    # Loader workers seldom write, and any host writes a little.
    return stage.is_main and written > max(read / figures.HALF, figures.BACKGROUND_WRITES)


def _blocked(facts: GpuFacts, holdup: Holdup, operation: str, cause: Cause) -> Finding:
    usage, half = holdup.stage.usage, figures.HALF * holdup.share
    limit = _binding_limit(holdup.job, holdup.stage, operation)
    disk = _busiest_disk(facts, operation, limit[0].device if limit else None)
    is_seen_remote = usage.waiting(Wait.REMOTE_WRITE if operation == "write" else Wait.REMOTE_READ) > half
    if is_seen_remote or (not limit and file_servers.look_guilty(facts, operation, holdup.share, disk)):
        pattern, evidence = file_servers.explain(facts, operation, holdup.share)
        confidence = Confidence.HIGH if is_seen_remote else Confidence.MEDIUM
        return Finding(cause, (holdup.evidence, *evidence), confidence, pattern, file_servers.blind_spots(facts))
    if limit:
        latency, is_slow = (
            (disk.latency_seconds[operation], _is_slow(facts, disk, operation)) if disk else (None, False)
        )
        return Finding(cause, (holdup.evidence, AtIoLimit(*limit, latency, is_slow)), pattern=Pattern.IO_LIMIT)
    local_pattern, evidence = _on_a_device(facts, holdup, operation, disk)
    confidence = Confidence.HIGH if usage.waiting(Wait.DISK) < half else Confidence.MEDIUM if disk else Confidence.LOW
    return Finding(cause, (holdup.evidence, *evidence), confidence, local_pattern)


def _on_a_device(
    facts: GpuFacts, holdup: Holdup, operation: str, disk: StorageSignals | None
) -> tuple[Pattern | None, list[Evidence]]:
    own = _own_rate(holdup.job, operation)
    evidence: list[Evidence] = [JobIo(operation, own)] if own else []
    if disk:
        has_a_long_queue = (disk.queue_depth or 0) > figures.QUEUE_FOR_EACH_THREAD * holdup.stage.size
        is_slow = has_a_long_queue or _is_slow(facts, disk, operation)
        is_shared = own is not None and own < figures.HALF * disk.bytes_per_second.get(operation, 0)
        evidence.append(BusiestDisk(disk, operation, is_slow and is_shared))
        if is_slow:
            return Pattern.SLOW_DEVICE, evidence
    calls = holdup.job.total_rate(lambda each: each.read_calls) or 0
    # The size goes by what came from the disk, since the calls include the workers' small talk over pipes.
    bytes_each = (own or 0) / calls if calls else 0
    if not calls and disk:
        calls = disk.operations_per_second[operation]
        bytes_each = disk.bytes_per_second.get(operation, 0) / calls
    if operation == "read" and calls > figures.MANY_READS and 0 < bytes_each < figures.SMALL_READ_BYTES:
        return Pattern.SMALL_FILES, [*evidence, SmallReads(calls, bytes_each)]
    return None, evidence


def _own_rate(job: JobProfile, operation: str) -> float | None:
    return job.total_rate(lambda each: each.disk_write_bytes if operation == "write" else each.disk_read_bytes)


def _binding_limit(job: JobProfile, stage: Stage, operation: str) -> tuple[IoLimit, float] | None:
    def rate_against(limit: IoLimit) -> float:
        def used(cgroup: Cgroup) -> int | None:
            key = (limit.device, limit.operation, limit.unit, limit.per_second)
            alike = (
                each for each in cgroup.io_limits if (each.device, each.operation, each.unit, each.per_second) == key
            )
            return next((each.used for each in alike), None)

        return job.cgroup_rate(used) or 0

    # A limit binds only while the threads are blocked, which for a checkpoint is a small part of the time.
    least = figures.NEAR_AN_IO_LIMIT * min(stage.usage.waiting(Wait.READ, Wait.WRITE, Wait.DISK), 1)
    rates = [(limit, rate_against(limit)) for limit in job.cgroup.io_limits if limit.operation == operation]
    return next(((limit, rate) for limit, rate in rates if rate and rate >= least * limit.per_second), None)


def _busiest_disk(facts: GpuFacts, operation: str, name: str | None) -> StorageSignals | None:
    disks = [
        disk
        for disk in facts.host.storage
        if not disk.is_filesystem and operation in disk.latency_seconds and name in (None, disk.device)
    ]
    return max(disks, key=lambda disk: disk.queue_depth or 0, default=None)


def _is_slow(facts: GpuFacts, disk: StorageSignals, operation: str) -> bool:
    limits = {StorageKind.FLASH: facts.limits.flash_latency, StorageKind.NETWORK: facts.limits.network_storage_latency}
    return disk.latency_seconds[operation] > limits.get(disk.kind, facts.limits.rotating_latency)
