"""What is known of the file servers when a job waits on one. Which of them it waits on cannot be seen."""

from dataclasses import dataclass

from gpuwhy.diagnosis.scene import Scene, counted, size
from gpuwhy.model.storage import Filesystems
from gpuwhy.signals.storage import StorageSignals, filesystem_signals, storage_signals

_COPY = "copy the data set to local NVMe, or read it in large shards"


@dataclass(frozen=True)
class Remote:
    detail: str
    action: str
    evidence: tuple[str, ...]
    blind_spots: tuple[str, ...] = ()
    is_dead: bool = False


def stuck_mounts(scene: Scene) -> list[str]:
    reading = scene.window.latest(Filesystems)
    return [each.mountpoint for each in (reading.filesystems if reading else ()) if each.stuck]


def remote(scene: Scene, operation: str) -> Remote:
    servers = [each for each in storage_signals(scene.window) if each.is_filesystem]
    if stuck := stuck_mounts(scene):
        evidence = tuple(f"{mountpoint} does not answer" for mountpoint in stuck[:3])
        return Remote(
            "on a file system that does not answer", "check its server and the path to it", evidence, is_dead=True
        )
    if cut_off := next((each for each in servers if each.disconnected), None):
        evidence = (f"{cut_off.device} has lost {counted(cut_off.disconnected, 'server')}",)
        return Remote("on a file system that does not answer", "see `lfs check servers`", evidence, is_dead=True)
    blind_spots = tuple(
        f"the latency of {each.mountpoint} ({each.fstype}): {reason}"
        for each in filesystem_signals(scene.window)
        for reason in each.blind_spot_info
    )[:3]
    in_use = [each for each in servers if each.latency_seconds.keys() & {operation, "metadata"}]
    server = max(in_use, key=lambda each: each.queue_depth or 0, default=None)
    # A quiet server explains no wait, which is then on one that cannot be measured.
    if server is None or (server.queue_depth or 0) < 0.1:
        evidence = ("the waits are in NFS, Lustre, Ceph or FUSE, where iowait does not show them",)
        return Remote("on a remote file system", _COPY, evidence, blind_spots)
    detail, action = _judgement(scene, server, operation)
    return Remote(detail, action, _figures(server, operation), blind_spots)


def _judgement(scene: Scene, server: StorageSignals, operation: str) -> tuple[str, str]:
    def seconds_in(kind: str) -> float:
        return server.latency_seconds.get(kind, 0) * server.operations_per_second.get(kind, 0)

    if (server.retransmissions_per_second or 0) >= 1:
        return "on a file server that loses calls", "check the network path to the server, and its load"
    if seconds_in("metadata") > seconds_in(operation):
        return (
            "of many small files on a file server",
            "pack the samples into large shards (WebDataset, Parquet, TFRecord)",
        )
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
