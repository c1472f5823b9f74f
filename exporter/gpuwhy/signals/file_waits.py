"""Checks each apparent wait for a file against the I/O that was measured.

Threads sleep uninterruptibly for many other reasons too, so storage is blamed only if there is I/O to show for it.
"""

from dataclasses import replace

from gpuwhy.model.job import Cgroup, IoLimit, Wait
from gpuwhy.signals import figures
from gpuwhy.signals.host_facts import HostFacts
from gpuwhy.signals.job import JobProfile, ThreadProfile
from gpuwhy.signals.storage import StorageSignals


def with_verified_waits(host: HostFacts, job: JobProfile) -> JobProfile:
    """Returns the job with each thread's read and disk waits kept, or relabelled as writes or as hidden waits."""
    if not any(thread.usage.waiting(Wait.READ, Wait.DISK) for thread in job.threads):
        return job
    rates = (own_rate(job, "read"), own_rate(job, "write"))
    return replace(job, threads=tuple(_verified(host, job, thread, *rates) for thread in job.threads))


def _verified(
    host: HostFacts, job: JobProfile, thread: ThreadProfile, read: float | None, written: float | None
) -> ThreadProfile:
    """Relabels one thread's waits. `read` and `written` are the job's bytes a second, or None if they are unseen."""
    if not (blocked := thread.usage.waiting(Wait.READ, Wait.DISK)):
        return thread
    if read is None or written is None:
        wait = _wait_by_host_io(host, job, thread, blocked)
    else:
        wait = _wait_by_job_io(host, thread, blocked, read, written)
    return thread if wait is None else thread.relabelled([Wait.READ, Wait.DISK], wait)


def _wait_by_job_io(host: HostFacts, thread: ThreadProfile, blocked: float, read: float, written: float) -> Wait | None:
    """Returns what the waits really are, judged by the job's own I/O counters, or None to leave them as reads."""
    own_read = thread.rate(lambda each: each.disk_read_bytes) or 0
    own_written = thread.rate(lambda each: each.disk_write_bytes) or 0
    is_in_a_read = thread.usage.waiting(Wait.READ) > thread.usage.waiting(Wait.DISK)
    # Older recordings label a writer's waits in close() and open() as reads.
    really_reads = is_in_a_read and own_read > figures.BACKGROUND_IO
    if own_written > max(own_read, figures.BACKGROUND_IO) and not really_reads:
        return Wait.WRITE
    if own_read or thread.rate(lambda each: each.major_faults):
        return None
    # Under io_uring, or behind another thread's read of the same page, the bytes are counted elsewhere.
    if thread.usage.running >= figures.HEARTBEAT and max(read, written) > figures.BACKGROUND_IO:
        return Wait.WRITE if written > read and not is_in_a_read else None
    return None if _storage_explains(host, blocked, counts_busy_disks=is_in_a_read) else Wait.HIDDEN


def _wait_by_host_io(host: HostFacts, job: JobProfile, thread: ThreadProfile, blocked: float) -> Wait | None:
    """Returns what the waits really are if the job's own I/O cannot be seen, or None to leave them as reads.

    It goes by the job's I/O limits first, and then by the traffic of the host's storage.
    """
    if thread.usage.waiting(Wait.READ) or binding_limit(job, "read", blocked):
        return None
    if binding_limit(job, "write", blocked):
        return Wait.WRITE
    read, written = (sum(each.bytes_per_second.get(name, 0) for each in host.storage) for name in ("read", "write"))
    # Loader workers seldom write.
    if thread.pid == job.pid and figures.MAJORITY * written > max(read, figures.BACKGROUND_IO):
        return Wait.WRITE
    return None if _storage_explains(host, blocked, counts_busy_disks=True) else Wait.HIDDEN


def _storage_explains(host: HostFacts, blocked: float, counts_busy_disks: bool) -> bool:
    """Returns whether some storage is dead, or has enough reads in flight to explain the `blocked` share."""
    if host.stuck_mounts or any(each.disconnected for each in host.storage) or busiest_server(host, "read", blocked):
        return True
    disks = [each for each in host.storage if not each.is_filesystem]
    # A device that has stopped completes nothing, so only its queue shows it.
    queues = [each.queue_depth or 0 for each in disks if not any(each.operations_per_second.values())]
    queues += [each.in_flight("read") for each in disks if counts_busy_disks]
    return max(queues, default=0) >= figures.NOTEWORTHY * blocked


def own_rate(job: JobProfile, operation: str) -> float | None:
    return job.total_rate(lambda each: each.disk_write_bytes if operation == "write" else each.disk_read_bytes)


def binding_limit(job: JobProfile, operation: str, blocked: float) -> tuple[IoLimit, float] | None:
    """Returns a cgroup I/O limit that the job has reached, and the job's rate in that limit's unit.

    A limit binds only while threads are blocked, so the rate is compared with the limit times the `blocked` share.
    """

    def rate_against(limit: IoLimit) -> float:
        def used(cgroup: Cgroup) -> int | None:
            key = (limit.device, limit.operation, limit.unit, limit.per_second)
            alike = (
                each for each in cgroup.io_limits if (each.device, each.operation, each.unit, each.per_second) == key
            )
            return next((each.used for each in alike), None)

        return job.cgroup_rate(used) or 0

    least = figures.NEAR_AN_IO_LIMIT * min(blocked, 1)
    rates = [(limit, rate_against(limit)) for limit in job.cgroup.io_limits if limit.operation == operation]
    return next(((limit, rate) for limit, rate in rates if rate and rate >= least * limit.per_second), None)


def busiest_server(
    host: HostFacts, operation: str, blocked: float, mountpoint: str | None = None
) -> StorageSignals | None:
    """Returns the server with the most calls of this kind in flight, counting metadata calls too.

    It returns None if those calls are too few to keep a thread waiting for the `blocked` share of its time. If
    the server of `mountpoint` is known, no other counts.
    """
    servers = [each for each in host.storage if each.is_filesystem]
    servers = [each for each in servers if mountpoint in each.mountpoints] or servers
    server = max(servers, key=lambda each: each.in_flight(operation, "metadata"), default=None)
    return server if server and server.in_flight(operation, "metadata") >= figures.MAJORITY * blocked else None
