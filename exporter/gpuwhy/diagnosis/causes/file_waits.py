"""Checks each apparent wait for a file against the I/O that was measured.

Threads sleep uninterruptibly for many other reasons too, so storage is blamed only if there is I/O to show for it.
"""

from dataclasses import replace

from gpuwhy.diagnosis.causes import file_servers, storage
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile, ThreadProfile


def checked(facts: GpuFacts, job: JobProfile) -> JobProfile:
    """Returns the job with each thread's read and disk waits kept, or relabelled as writes or as hidden waits."""
    if not any(thread.usage.waiting(Wait.READ, Wait.DISK) for thread in job.threads):
        return job
    rates = (storage.own_rate(job, "read"), storage.own_rate(job, "write"))
    return replace(job, threads=tuple(_checked(facts, job, thread, *rates) for thread in job.threads))


def _checked(
    facts: GpuFacts, job: JobProfile, thread: ThreadProfile, read: float | None, written: float | None
) -> ThreadProfile:
    """Relabels one thread's waits. `read` and `written` are the job's bytes a second, or None if they are unseen."""
    if not (blocked := thread.usage.waiting(Wait.READ, Wait.DISK)):
        return thread
    if read is None or written is None:
        wait = _by_the_host(facts, job, thread, blocked)
    else:
        wait = _by_the_job(facts, thread, blocked, read, written)
    if wait is None:
        return thread
    waits = thread.usage.waits | {Wait.READ: 0, Wait.DISK: 0, wait: thread.usage.waiting(wait) + blocked}
    return replace(thread, usage=replace(thread.usage, waits=waits))


def _by_the_job(facts: GpuFacts, thread: ThreadProfile, blocked: float, read: float, written: float) -> Wait | None:
    """Returns what the waits really are, judged by the job's own I/O counters, or None to leave them as reads."""
    own_read = thread.rate(lambda each: each.disk_read_bytes) or 0
    own_written = thread.rate(lambda each: each.disk_write_bytes) or 0
    is_in_a_read = thread.usage.waiting(Wait.READ) > thread.usage.waiting(Wait.DISK)
    # Older recordings label a writer's waits in close() and open() as reads.
    if own_written > max(own_read, figures.BACKGROUND_IO) and not (is_in_a_read and own_read > figures.BACKGROUND_IO):
        return Wait.WRITE
    if own_read or thread.rate(lambda each: each.major_faults):
        return None
    # Under io_uring, or behind another thread's read of the same page, the bytes are counted elsewhere.
    if thread.usage.running >= figures.HEARTBEAT and max(read, written) > figures.BACKGROUND_IO:
        return Wait.WRITE if written > read and not is_in_a_read else None
    return None if _is_waited_for(facts, blocked, counts_busy_disks=is_in_a_read) else Wait.HIDDEN


def _by_the_host(facts: GpuFacts, job: JobProfile, thread: ThreadProfile, blocked: float) -> Wait | None:
    """Returns what the waits really are if the job's own I/O cannot be seen, or None to leave them as reads.

    It goes by the job's I/O limits first, and then by the traffic of the host's storage.
    """
    if thread.usage.waiting(Wait.READ) or storage.binding_limit(job, "read", blocked):
        return None
    if storage.binding_limit(job, "write", blocked):
        return Wait.WRITE
    read, written = (
        sum(each.bytes_per_second.get(name, 0) for each in facts.host.storage) for name in ("read", "write")
    )
    # Loader workers seldom write.
    if thread.pid == job.pid and figures.MAJORITY * written > max(read, figures.BACKGROUND_IO):
        return Wait.WRITE
    return None if _is_waited_for(facts, blocked, counts_busy_disks=True) else Wait.HIDDEN


def _is_waited_for(facts: GpuFacts, blocked: float, counts_busy_disks: bool) -> bool:
    """Returns whether some storage is dead, or has enough reads in flight to explain the `blocked` share."""
    if file_servers.dead(facts) or file_servers.busiest(facts, "read", blocked):
        return True
    disks = [each for each in facts.host.storage if not each.is_filesystem]
    # A device that has stopped completes nothing, so only its queue shows it.
    queues = [each.queue_depth or 0 for each in disks if not any(each.operations_per_second.values())]
    queues += [each.in_flight("read") for each in disks if counts_busy_disks]
    return max(queues, default=0) >= figures.NOTEWORTHY * blocked
