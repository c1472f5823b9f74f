"""Finds the file server that a job waits for, and the evidence on it."""

from statistics import mode

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.part import Holdup
from gpuwhy.model.storage import MEASURED_BY
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.file_waits import busiest_server
from gpuwhy.signals.storage import StorageSignals

_MOST_NAMED = 3


def are_the_likely_cause(facts: GpuFacts, operation: str, blocked: float, disk: StorageSignals | None) -> bool:
    """Returns whether threads that are blocked for this share of their time more likely wait for a server than a disk.

    A wait for the page cache looks the same whatever fills the page, so the side with more operations in flight is
    blamed. A dead server is blamed if the local disk has too little in flight to explain the wait.
    """
    local = disk.in_flight(operation) if disk else 0
    if server := busiest_server(facts.host, operation, blocked):
        return server.in_flight(operation, "metadata") > local
    return local < figures.NOTEWORTHY * blocked and bool(dead_servers(facts))


def explain(facts: GpuFacts, holdup: Holdup, operation: str) -> tuple[Pattern, list[Evidence]]:
    """Returns the pattern and the evidence for threads that wait on a remote mount.

    The pattern is `packet_loss` if calls are sent again, `small_files` if metadata calls dominate, and otherwise
    `remote_mount`.
    """
    mountpoint = _mountpoint(holdup)
    named: list[Evidence] = [e.RemoteWaits(mountpoint)] if mountpoint else []
    # The figures of an NFS or Lustre server say nothing of a job that waits on FUSE.
    is_unmeasured = any(
        each.mountpoint == mountpoint and each.fstype not in MEASURED_BY for each in facts.host.filesystems
    )
    if not is_unmeasured and (server := busiest_server(facts.host, operation, holdup.share, mountpoint)):
        is_slow = server.latency_seconds.get(operation, 0) > facts.limits.network_storage_latency
        repeated = server.retransmissions_per_second or 0
        evidence = [*named, e.BusiestServer(server, operation, is_slow, mountpoint in server.mountpoints)]
        if repeated >= figures.REPEATED_CALLS:
            return Pattern.PACKET_LOSS, [*evidence, e.RepeatedCalls(repeated)]
        is_metadata = server.in_flight("metadata") > server.in_flight(operation)
        return Pattern.SMALL_FILES if is_metadata else Pattern.REMOTE_MOUNT, evidence
    # A dead server lets nothing through, so threads that make any progress must be waiting for another server.
    is_stuck = holdup.stage.usage.running < figures.HEARTBEAT
    dead = dead_servers(facts, mountpoint) if is_stuck else []
    return Pattern.REMOTE_MOUNT, [*named, *dead] or [e.RemoteWaits(None)]


def blind_spots(facts: GpuFacts, holdup: Holdup) -> tuple[Evidence, ...]:
    """Returns the mounts whose latency cannot be seen. If the threads' own mount is known, only that one counts."""
    mountpoint = _mountpoint(holdup)
    mounts = [each for each in facts.host.filesystems if each.mountpoint == mountpoint] or facts.host.filesystems
    spots = [e.UnseenLatency(each.mountpoint, each.fstype, why) for each in mounts for why in each.blind_spot_info]
    return tuple(spots[:_MOST_NAMED])


def dead_servers(facts: GpuFacts, mountpoint: str | None = None) -> list[Evidence]:
    if mountpoint and mountpoint in facts.host.stuck_mounts:
        return [e.StuckMount(mountpoint)]
    cut_off = (e.LostServers(each.device, each.disconnected) for each in facts.host.storage if each.disconnected)
    return [*map(e.StuckMount, facts.host.stuck_mounts), *cut_off][:_MOST_NAMED]


def _mountpoint(holdup: Holdup) -> str | None:
    seen = [each.remote_mount for thread in holdup.stage.threads for each in thread.intervals if each.remote_mount]
    return mode(seen) if seen else None
