"""Threads blocked on files. The action tells apart a limit, a remote file system, small files and a slow device."""

from gpuwhy.diagnosis.remote_storage import dead_servers, explaining_server, in_flight, remote
from gpuwhy.diagnosis.scene import Scene
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Cgroup, IoLimit, Wait
from gpuwhy.model.storage import StorageKind
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.storage import StorageSignals, storage_signals
from gpuwhy.text import size

_NEAR_LIMIT = 0.6
_SMALL_READ_BYTES = 64 * 1024
_CHECKPOINT_ADVICE = "save checkpoints asynchronously (torch.distributed.checkpoint.async_save) or less often"


def mostly_writes(scene: Scene) -> bool:
    """For waits whose direction cannot be seen: by the job's own I/O, else its limits, else the host's disks."""
    read = scene.job.total_rate(lambda each: each.disk_read_bytes)
    written = scene.job.total_rate(lambda each: each.disk_write_bytes)
    if read is not None and written is not None:
        return written > read
    if _binding_limit(scene, "read") or _binding_limit(scene, "write"):
        return not _binding_limit(scene, "read")
    disks = [disk.bytes_per_second for disk in storage_signals(scene.window)]
    read, written = (sum(disk.get(operation, 0) for disk in disks) for operation in ("read", "write"))
    # Loader workers seldom write, and any host writes a little.
    return scene.stage.is_main and written > max(2 * read, 2**20)


def blocked(scene: Scene, operation: str, share: float) -> Finding:
    writes = operation == "write"
    usage = scene.stage.usage
    limit = _binding_limit(scene, operation)
    seen_remote = usage.waiting(Wait.REMOTE_WRITE if writes else Wait.REMOTE_READ) > share / 2
    disk = _busiest_disk(scene, operation, limit[0].device if limit else None)
    is_remote = seen_remote or (not limit and _looks_remote(scene, operation, share, disk))
    server = remote(scene, operation, share) if is_remote else None
    if server:
        detail, action, evidence = server.detail, server.action, list(server.evidence)
    elif limit:
        detail, action = "held by an I/O limit", "raise the job's I/O limit; a faster disk will not help"
        evidence = [_limit_evidence(scene, *limit, disk)]
    else:
        detail, action, evidence = _device(scene, operation, disk)
    sure = seen_remote or limit or (not server and usage.waiting(Wait.DISK) < share / 2)
    return Finding(
        cause=Cause.STORAGE_WRITE if writes else Cause.STORAGE_READ,
        title=f"storage {operation}s{detail and ', '}{detail}",
        evidence=(scene.spends(f"blocked on {operation}s", share), *evidence),
        action=_CHECKPOINT_ADVICE if writes and not limit and not (server and server.is_dead) else action,
        confidence=Confidence.HIGH if sure else Confidence.MEDIUM if disk or server else Confidence.LOW,
        blind_spots=server.blind_spots if server else (),
    )


def _looks_remote(scene: Scene, operation: str, share: float, disk: StorageSignals | None) -> bool:
    """A wait for a page of the cache is the same wait whatever fills it, so the longer queue decides."""
    local = in_flight(disk, operation) if disk else 0
    if server := explaining_server(scene, operation, share):
        return in_flight(server, operation, "metadata") > local
    return local < 0.05 and bool(dead_servers(scene))


def _device(scene: Scene, operation: str, disk: StorageSignals | None) -> tuple[str, str, list[str]]:
    evidence = []
    own = scene.job.total_rate(lambda each: each.disk_write_bytes if operation == "write" else each.disk_read_bytes)
    if own:
        evidence.append(f"the job {operation}s {size(own)}/s")
    if disk:
        evidence.append(
            f"the busiest device, {disk.device}, {operation}s {size(disk.bytes_per_second.get(operation, 0))}/s"
            f" at {_latency(disk, operation)} each, with {disk.queue_depth or 0:.1f} in its queue"
        )
    if disk and (_is_slow(scene, disk, operation) or (disk.queue_depth or 0) > 8 * scene.stage.size):
        crowded = own is not None and own < disk.bytes_per_second.get(operation, 0) / 2
        action = "find the other load with `pidstat -d 5 1`, or " * crowded + "move the data set to faster local NVMe"
        return "on a slow or crowded device", action, evidence
    calls = scene.job.total_rate(lambda each: each.read_calls) or 0
    # By what came from the disk, since the calls include the workers' small talk over pipes.
    per_call = (own or 0) / calls if calls else 0
    if not calls and disk:
        calls = disk.operations_per_second[operation]
        per_call = disk.bytes_per_second.get(operation, 0) / calls
    if operation == "read" and calls > 500 and 0 < per_call < _SMALL_READ_BYTES:
        evidence.append(f"{calls:,.0f} reads a second, of {size(per_call)} each")
        return "in many small pieces", "pack the samples into large shards (WebDataset, Parquet, TFRecord)", evidence
    return "", "add DataLoader workers to keep more reads in flight, or move the data set to local NVMe", evidence


def _binding_limit(scene: Scene, operation: str) -> tuple[IoLimit, float] | None:
    def rate_against(limit: IoLimit) -> float:
        def used(cgroup: Cgroup) -> int | None:
            key = (limit.device, limit.operation, limit.unit, limit.per_second)
            alike = (
                each for each in cgroup.io_limits if (each.device, each.operation, each.unit, each.per_second) == key
            )
            return next((each.used for each in alike), None)

        return scene.cgroup_rate(used) or 0

    # A limit binds only while the threads are blocked, which for a checkpoint is a small part of the time.
    blocked_share = min(scene.stage.usage.waiting(Wait.READ, Wait.WRITE, Wait.DISK), 1)
    rates = [(limit, rate_against(limit)) for limit in scene.cgroup.io_limits if limit.operation == operation]
    return next(
        ((limit, rate) for limit, rate in rates if rate and rate >= _NEAR_LIMIT * blocked_share * limit.per_second),
        None,
    )


def _limit_evidence(scene: Scene, limit: IoLimit, rate: float, disk: StorageSignals | None) -> str:
    def amount(value: float) -> str:
        return f"{size(value)}/s" if limit.unit == "bytes" else f"{value:,.0f} operations/s"

    doing = "writing" if limit.operation == "write" else "reading"
    text = f"{doing} {amount(rate)}; the cgroup allows {amount(limit.per_second)} on {limit.device}"
    if disk is None:
        return text
    health = "slow too" if _is_slow(scene, disk, limit.operation) else "itself fine"
    return f"{text}, which is {health} ({_latency(disk, limit.operation)})"


def _busiest_disk(scene: Scene, operation: str, name: str | None) -> StorageSignals | None:
    disks = [
        disk
        for disk in storage_signals(scene.window)
        if not disk.is_filesystem and operation in disk.latency_seconds and name in (None, disk.device)
    ]
    return max(disks, key=lambda disk: disk.queue_depth or 0, default=None)


def _is_slow(scene: Scene, disk: StorageSignals, operation: str) -> bool:
    limits = {StorageKind.FLASH: scene.limits.flash_latency, StorageKind.NETWORK: scene.limits.network_storage_latency}
    return disk.latency_seconds[operation] > limits.get(disk.kind, scene.limits.rotating_latency)


def _latency(disk: StorageSignals, operation: str) -> str:
    return f"{disk.latency_seconds[operation] * 1000:.1f} ms"
