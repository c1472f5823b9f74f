from dataclasses import dataclass
from enum import StrEnum
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record

# The time columns of diskstats are 32-bit milliseconds, even on 64-bit kernels.
_TIME_WRAP = 2**32 / 1000


class StorageKind(StrEnum):
    """In order of the latency that is normal for each."""

    FLASH = "flash"
    NETWORK = "network"
    UNKNOWN = "unknown"
    ROTATING = "rotating"


@dataclass(frozen=True, kw_only=True)
class StorageId(Record):
    prefix = "storage"
    device: Annotated[str, Label()]
    kind: Annotated[StorageKind, Label()]


@dataclass(frozen=True, kw_only=True)
class Disk(StorageId):
    operations_total: Annotated[Breakdown, Counter("Completed `read` and `write` operations.", by="operation")]
    bytes_total: Annotated[Breakdown, Counter("Bytes read and written.", by="operation")]
    operation_seconds_total: Annotated[
        Breakdown,
        Counter("Time completed operations took, with queueing.", by="operation", wraps_at=_TIME_WRAP),
    ]
    busy_seconds_total: Annotated[
        float, Counter("Time with any operation in flight. No measure of saturation.", wraps_at=_TIME_WRAP)
    ]
    queue_seconds_total: Annotated[float, Counter("Operations in flight, integrated over time.", wraps_at=_TIME_WRAP)]


@dataclass(frozen=True, kw_only=True)
class Disks(Record):
    disks: tuple[Disk, ...]


@dataclass(frozen=True, kw_only=True)
class FilesystemId(Record):
    prefix = "filesystem"
    mountpoint: Annotated[str, Label()]
    fstype: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Filesystem(FilesystemId):
    stuck: Annotated[bool, Gauge("1 while the file system does not answer.")]
    read_only: Annotated[bool, Gauge("1 if it is mounted read-only.")]
    size_bytes: Annotated[int | None, Gauge("Capacity.")] = None
    used_bytes: Annotated[int | None, Gauge("Space in use.")] = None
    available_bytes: Annotated[int | None, Gauge("Space left for users other than root.")] = None
    inodes: Annotated[int | None, Gauge("Inodes in all. Absent where there is no fixed number.")] = None
    free_inodes: Annotated[int | None, Gauge("Inodes left.")] = None


@dataclass(frozen=True, kw_only=True)
class Filesystems(Record):
    filesystems: tuple[Filesystem, ...]
