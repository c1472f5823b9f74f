"""Declares and derives the gauges of block devices, file servers and mounted file systems."""

from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.storage import (
    MEASURED_BY,
    CephClients,
    Disk,
    Disks,
    Filesystem,
    FilesystemId,
    Filesystems,
    StorageId,
    is_remote,
)
from gpuwhy.model.window import SourceState, Window
from gpuwhy.signals.series import Series, each_series, quotient, share, total

# A latency that is derived from rounded means is withheld once it could be wrong by more than this share.
_LARGEST_ERROR = 0.25


@dataclass(frozen=True, kw_only=True)
class StorageSignals(StorageId):
    latency_seconds: Annotated[
        Breakdown,
        Gauge("Mean time an operation took, with queueing. Absent without operations.", by="operation"),
    ]
    operations_per_second: Annotated[Breakdown, Gauge("Completed operations a second (IOPS).", by="operation")]
    bytes_per_second: Annotated[Breakdown, Gauge("Throughput.", by="operation")]
    queue_depth: Annotated[float | None, Gauge("Mean number of operations in flight.")]
    retransmissions_per_second: Annotated[float | None, Gauge("NFS calls a second that are sent again.")]
    is_filesystem: bool
    disconnected: int
    """The client has lost its connection to this many of its servers."""
    mountpoints: tuple[str, ...] = ()

    def in_flight(self, *operations: str) -> float:
        """Returns the mean number of these operations that were under way, which is their latency times their rate."""
        return sum(self.latency_seconds.get(each, 0) * self.operations_per_second.get(each, 0) for each in operations)


@dataclass(frozen=True, kw_only=True)
class FilesystemSignals(FilesystemId):
    used_ratio: Annotated[float | None, Gauge("Used share of the space that users can fill, as in df.")]
    inodes_used_ratio: Annotated[float | None, Gauge("Used share of the inodes.")]
    blind_spot_info: Annotated[
        Breakdown, Gauge("1 for a remote or FUSE file system whose latency gpuwhy cannot see, and why.", by="reason")
    ]


_KINDS_OF_STORAGE: tuple[type[Disks], ...] = (Disks, *dict.fromkeys(MEASURED_BY.values()))


def storage_signals(window: Window) -> tuple[StorageSignals, ...]:
    return tuple(
        _storage(series, is_filesystem=kind is not Disks)
        for kind in _KINDS_OF_STORAGE
        for series in each_series(window.samples(kind), lambda reading: reading.disks)
    )


def _storage(series: Series[Disk], is_filesystem: bool) -> StorageSignals:
    operations = series.rates(lambda disk: disk.operations_total)
    seconds = series.rates(lambda disk: disk.operation_seconds_total) or _from_rounded_times(series)
    queue_depth = total(seconds) if is_filesystem else series.rate(lambda disk: disk.queue_seconds_total)
    return StorageSignals(
        device=series.latest.device,
        kind=series.latest.kind,
        latency_seconds=known(**{name: quotient(seconds.get(name), rate) for name, rate in operations.items()}),
        operations_per_second=operations,
        bytes_per_second=series.rates(lambda disk: disk.bytes_total),
        queue_depth=queue_depth,
        retransmissions_per_second=series.rate(lambda disk: disk.retransmissions_total),
        is_filesystem=is_filesystem,
        disconnected=series.latest.disconnected_targets or 0,
        mountpoints=series.latest.mountpoints,
    )


def _from_rounded_times(series: Series[Disk]) -> Breakdown:
    """Returns each operation's seconds of waiting a second, for Ceph, which gives only a rounded mean latency.

    The error grows with the operations since the mount, so an operation is left out once it is too large.
    """
    first, last = series.samples[0], series.samples[-1]
    rates = {}
    for operation, end in last.value.rounded_times.items():
        start = first.value.rounded_times.get(operation, end)
        operations, seconds = end.operations - start.operations, end.seconds - start.seconds
        # The mean is printed in microseconds, and each operation moves it by whole nanoseconds.
        error = end.operations * (1e-6 + operations * 0.5e-9)
        if operations > 0 and error <= _LARGEST_ERROR * seconds and last.at > first.at:
            rates[operation] = seconds / (last.at - first.at)
    return rates


def filesystem_signals(window: Window) -> tuple[FilesystemSignals, ...]:
    reading = window.latest(Filesystems)
    return tuple(_filesystem(window, each) for each in reading.filesystems) if reading else ()


def _filesystem(window: Window, filesystem: Filesystem) -> FilesystemSignals:
    free_inodes = share(filesystem.free_inodes, filesystem.inodes)
    return FilesystemSignals(
        mountpoint=filesystem.mountpoint,
        fstype=filesystem.fstype,
        used_ratio=share(filesystem.used_bytes, (filesystem.used_bytes or 0) + (filesystem.available_bytes or 0)),
        inodes_used_ratio=None if free_inodes is None else 1 - free_inodes,
        blind_spot_info=_blind_spot(window, filesystem.fstype),
    )


def _withholds_latency(window: Window) -> bool:
    """Returns whether a Ceph client is in use but has no latency for one of its operations."""
    clusters = [_storage(series, True) for series in each_series(window.samples(CephClients), lambda each: each.disks)]
    return any(
        rate >= 1 and operation not in cluster.latency_seconds
        for cluster in clusters
        for operation, rate in cluster.operations_per_second.items()
    )


def _blind_spot(window: Window, fstype: str) -> Breakdown:
    """Returns the reason, as a label, why the latency of this type of remote file system cannot be seen, if so."""
    if fstype not in MEASURED_BY:
        return {"unsupported": 1} if is_remote(fstype) else {}
    history = window.histories.get(MEASURED_BY[fstype])
    if history and history.state in (SourceState.OK, SourceState.STARTING):
        return {"too_coarse": 1} if fstype == "ceph" and _withholds_latency(window) else {}
    return {"denied" if history and history.state is SourceState.DENIED else "unreadable": 1}
