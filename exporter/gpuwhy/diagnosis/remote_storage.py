"""What is known of the file servers when a job waits on one. Which of them it waits on cannot be seen."""

from dataclasses import dataclass

from gpuwhy.diagnosis.scene import Scene
from gpuwhy.model.storage import Filesystems
from gpuwhy.signals.storage import StorageSignals, filesystem_signals, storage_signals
from gpuwhy.text import counted, size

_ALWAYS_BLOCKED = 0.95
_COPY = "copy the data set to local NVMe, or read it in large shards"


@dataclass(frozen=True)
class Remote:
    detail: str
    action: str
    evidence: tuple[str, ...]
    blind_spots: tuple[str, ...] = ()
    is_dead: bool = False


def remote(scene: Scene, operation: str, blocked_share: float) -> Remote:
    blind_spots = tuple(
        f"the latency of {each.mountpoint} ({each.fstype}): {reason}"
        for each in filesystem_signals(scene.window)
        for reason in each.blind_spot_info
    )[:3]
    dead = dead_servers(scene)
    if server := explaining_server(scene, operation, blocked_share):
        return Remote(*_judgement(scene, server, operation), (*_figures(server, operation), *dead), blind_spots)
    # A dead server lets nothing through, so threads that get on at all wait for another one.
    if dead and blocked_share >= _ALWAYS_BLOCKED:
        action = "check its server and the path to it"
        return Remote("on a file system that does not answer", action, dead, is_dead=True)
    evidence = ("the waits are in NFS, Lustre, Ceph or FUSE, where iowait does not show them",)
    return Remote("on a remote file system", _COPY, evidence, blind_spots)


def dead_servers(scene: Scene) -> tuple[str, ...]:
    reading = scene.window.latest(Filesystems)
    stuck = [f"{each.mountpoint} does not answer" for each in (reading.filesystems if reading else ()) if each.stuck]
    cut_off = [
        f"{each.device} has lost {counted(each.disconnected, 'server')}"
        for each in storage_signals(scene.window)
        if each.disconnected
    ]
    return tuple(stuck + cut_off)[:3]


def explaining_server(scene: Scene, operation: str, blocked_share: float) -> StorageSignals | None:
    """The one with the most calls of this kind in flight, if they are enough to keep a thread waiting that long."""
    servers = [each for each in storage_signals(scene.window) if each.is_filesystem]
    server = max(servers, key=lambda each: in_flight(each, operation, "metadata"), default=None)
    return server if server and in_flight(server, operation, "metadata") >= max(blocked_share / 2, 0.05) else None


def in_flight(storage: StorageSignals, *operations: str) -> float:
    return sum(storage.latency_seconds.get(each, 0) * storage.operations_per_second.get(each, 0) for each in operations)


def _judgement(scene: Scene, server: StorageSignals, operation: str) -> tuple[str, str]:
    if (server.retransmissions_per_second or 0) >= 1:
        return "on a file server that loses calls", "check the network path to the server, and its load"
    if in_flight(server, "metadata") > in_flight(server, operation):
        action = "pack the samples into large shards (WebDataset, Parquet, TFRecord)"
        return "of many small files on a file server", action
    is_slow = server.latency_seconds.get(operation, 0) > scene.limits.network_storage_latency
    return "on a slow file server" if is_slow else "on a remote file system", _COPY


def _figures(server: StorageSignals, operation: str) -> tuple[str, ...]:
    calls = [
        f"{server.operations_per_second[kind]:,.0f} {kind} calls a second at {seconds * 1000:.1f} ms"
        for kind in (operation, "metadata")
        if (seconds := server.latency_seconds.get(kind)) is not None
    ]
    moved = f" ({size(rate)}/s)" if (rate := server.bytes_per_second.get(operation)) else ""
    again = server.retransmissions_per_second
    return (
        f"the busiest file server, {server.device}, answers {' and '.join(calls)}{moved}",
        *([f"{again:.1f} calls a second are sent again"] if again else []),
    )
