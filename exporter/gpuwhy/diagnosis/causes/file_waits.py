"""Checks each wait for a file against the I/O that there is to show. Many other things sleep uninterruptibly too."""

from dataclasses import replace

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.causes import file_servers, storage
from gpuwhy.model.job import Wait
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile, ThreadProfile


def checked(facts: GpuFacts, job: JobProfile) -> JobProfile:
    """The same job, in which such waits have become reads, writes, or waits that cannot be seen."""
    if not any(thread.usage.waiting(Wait.READ, Wait.DISK) for thread in job.threads):
        return job
    rates = (storage.own_rate(job, "read"), storage.own_rate(job, "write"))
    return replace(job, threads=tuple(_checked(facts, job, thread, *rates) for thread in job.threads))


def _checked(
    facts: GpuFacts, job: JobProfile, thread: ThreadProfile, read: float | None, written: float | None
) -> ThreadProfile:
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
    """None leaves the waits as reads."""
    own_read = thread.rate(lambda each: each.disk_read_bytes) or 0
    own_written = thread.rate(lambda each: each.disk_write_bytes) or 0
    is_in_a_read = thread.usage.waiting(Wait.READ) > thread.usage.waiting(Wait.DISK)
    # Older recordings call a writer's waits in close and open reads.
    if own_written > max(own_read, figures.BACKGROUND_IO) and not (is_in_a_read and own_read > figures.BACKGROUND_IO):
        return Wait.WRITE
    if own_read or thread.rate(lambda each: each.major_faults):
        return None
    # Under io_uring, or behind another thread's read of the same page, the bytes are counted elsewhere.
    if thread.usage.running >= figures.HEARTBEAT and max(read, written) > figures.BACKGROUND_IO:
        return Wait.WRITE if written > read and not is_in_a_read else None
    return None if _is_waited_for(facts, blocked, counts_busy_disks=is_in_a_read) else Wait.HIDDEN


def _by_the_host(facts: GpuFacts, job: JobProfile, thread: ThreadProfile, blocked: float) -> Wait | None:
    """For a job whose own I/O cannot be seen: by its limits, and else by the host's storage."""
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
    """Whether some storage has reads outstanding for long enough to keep a thread waiting that much."""
    if file_servers.dead(facts) or file_servers.busiest(facts, "read", blocked):
        return True
    disks = [each for each in facts.host.storage if not each.is_filesystem]
    # A device that has stopped completes nothing, so only its queue shows it.
    queues = [each.queue_depth or 0 for each in disks if not any(each.operations_per_second.values())]
    queues += [each.in_flight("read") for each in disks if counts_busy_disks]
    return max(queues, default=0) >= figures.NOTEWORTHY * blocked
