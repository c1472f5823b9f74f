"""What is known of the file servers when a job waits on one."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.evidence import (
    BusiestServer,
    Evidence,
    LostServers,
    RemoteWaits,
    RepeatedCalls,
    StuckMount,
    UnseenLatency,
)
from gpuwhy.model.cause import Pattern
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.storage import StorageSignals

_MOST_NAMED = 3


def look_guilty(facts: GpuFacts, operation: str, blocked: float, disk: StorageSignals | None) -> bool:
    """A wait for a page of the cache is the same wait whatever fills it, so the longer queue decides."""
    local = disk.in_flight(operation) if disk else 0
    if server := _busiest(facts, operation, blocked):
        return server.in_flight(operation, "metadata") > local
    return local < figures.IN_FLIGHT and bool(_dead(facts))


def explain(facts: GpuFacts, operation: str, blocked: float) -> tuple[Pattern, list[Evidence]]:
    dead = _dead(facts)
    if server := _busiest(facts, operation, blocked):
        is_slow = server.latency_seconds.get(operation, 0) > facts.limits.network_storage_latency
        repeated = server.retransmissions_per_second or 0
        evidence = [BusiestServer(server, operation, is_slow), *([RepeatedCalls(repeated)] if repeated else []), *dead]
        if repeated >= figures.REPEATED_CALLS:
            return Pattern.PACKET_LOSS, evidence
        is_metadata = server.in_flight("metadata") > server.in_flight(operation)
        return Pattern.SMALL_FILES if is_metadata else Pattern.REMOTE_MOUNT, evidence
    # A dead server lets nothing through, so threads that get on at all wait for another one.
    if dead and blocked >= figures.ALWAYS_BLOCKED:
        return Pattern.DEAD_MOUNT, dead
    return Pattern.REMOTE_MOUNT, [RemoteWaits()]


def blind_spots(facts: GpuFacts) -> tuple[Evidence, ...]:
    mounts = facts.host.filesystems
    spots = [UnseenLatency(each.mountpoint, each.fstype, why) for each in mounts for why in each.blind_spot_info]
    return tuple(spots[:_MOST_NAMED])


def _dead(facts: GpuFacts) -> list[Evidence]:
    cut_off = (LostServers(each.device, each.disconnected) for each in facts.host.storage if each.disconnected)
    return [*map(StuckMount, facts.host.stuck_mounts), *cut_off][:_MOST_NAMED]


def _busiest(facts: GpuFacts, operation: str, blocked: float) -> StorageSignals | None:
    """The server with the most calls of this kind in flight, if they are enough to keep a thread waiting that long."""
    servers = [each for each in facts.host.storage if each.is_filesystem]
    server = max(servers, key=lambda each: each.in_flight(operation, "metadata"), default=None)
    enough = max(figures.HALF * blocked, figures.IN_FLIGHT)
    return server if server and server.in_flight(operation, "metadata") >= enough else None
