from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.storage import Disk, Disks, Filesystem, FilesystemId, Filesystems, StorageId
from gpuwhy.model.window import Window
from gpuwhy.signals.series import Series, each_series, quotient, share


@dataclass(frozen=True, kw_only=True)
class StorageSignals(StorageId):
    latency_seconds: Annotated[
        Breakdown,
        Gauge("Mean time an operation took, with queueing. Absent without operations.", by="operation"),
    ]
    operations_per_second: Annotated[Breakdown, Gauge("Completed operations a second (IOPS).", by="operation")]
    bytes_per_second: Annotated[Breakdown, Gauge("Throughput.", by="operation")]
    queue_depth: Annotated[float | None, Gauge("Mean number of operations in flight.")]


@dataclass(frozen=True, kw_only=True)
class FilesystemSignals(FilesystemId):
    used_ratio: Annotated[float | None, Gauge("Used share of the space that users can fill, as in df.")]
    inodes_used_ratio: Annotated[float | None, Gauge("Used share of the inodes.")]


def storage_signals(window: Window) -> tuple[StorageSignals, ...]:
    return tuple(map(_storage, each_series(window.samples(Disks), lambda reading: reading.disks)))


def _storage(series: Series[Disk]) -> StorageSignals:
    operations = series.rates(lambda disk: disk.operations_total)
    seconds = series.rates(lambda disk: disk.operation_seconds_total)
    return StorageSignals(
        device=series.latest.device,
        kind=series.latest.kind,
        latency_seconds=known(**{name: quotient(seconds.get(name), rate) for name, rate in operations.items()}),
        operations_per_second=operations,
        bytes_per_second=series.rates(lambda disk: disk.bytes_total),
        queue_depth=series.rate(lambda disk: disk.queue_seconds_total),
    )


def filesystem_signals(window: Window) -> tuple[FilesystemSignals, ...]:
    reading = window.latest(Filesystems)
    return tuple(map(_filesystem, reading.filesystems)) if reading else ()


def _filesystem(filesystem: Filesystem) -> FilesystemSignals:
    free_inodes = share(filesystem.free_inodes, filesystem.inodes)
    return FilesystemSignals(
        mountpoint=filesystem.mountpoint,
        fstype=filesystem.fstype,
        used_ratio=share(filesystem.used_bytes, (filesystem.used_bytes or 0) + (filesystem.available_bytes or 0)),
        inodes_used_ratio=None if free_inodes is None else 1 - free_inodes,
    )
