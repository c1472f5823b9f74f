"""Defines the readings of block devices, network file systems, NVMe sensors and mounted file systems."""

import re
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record

# The time columns of diskstats are 32-bit milliseconds, even on 64-bit kernels.
_TIME_WRAP = 2**32 / 1000


class StorageKind(StrEnum):
    """Says what a device is made of. The kinds are in order of their normal latency, the lowest first."""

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
class RoundedTime:
    """Holds the total time of Ceph's operations, worked out from their mean since the mount.

    The kernel rounds that mean to whole microseconds, so the total can fall and is not a counter.
    """

    operations: int
    seconds: float


@dataclass(frozen=True, kw_only=True)
class Disk(StorageId):
    """Holds the I/O counters of a block device, an NFS export, a Lustre file system or a Ceph cluster."""

    operations_total: Annotated[
        Breakdown, Counter("Completed `read`, `write` and `metadata` operations.", by="operation")
    ]
    bytes_total: Annotated[Breakdown, Counter("Bytes read and written.", by="operation")]
    operation_seconds_total: Annotated[
        Breakdown,
        Counter("Time completed operations took, with queueing.", by="operation", wraps_at=_TIME_WRAP),
    ] = field(default_factory=dict)
    rounded_times: dict[str, RoundedTime] = field(default_factory=dict)
    """Stands in for `operation_seconds_total` on Ceph, which has no exact total."""
    busy_seconds_total: Annotated[
        float | None, Counter("Time with any operation in flight. No measure of saturation.", wraps_at=_TIME_WRAP)
    ] = None
    queue_seconds_total: Annotated[
        float | None, Counter("Operations in flight, integrated over time.", wraps_at=_TIME_WRAP)
    ] = None
    # This is transmissions less calls. The two are read moments apart, so their difference can fall a little.
    retransmissions_total: Annotated[int | None, Counter("NFS calls that were sent again.", jitter=1000)] = None
    timeouts_total: Annotated[int | None, Counter("NFS calls that met a major timeout.")] = None
    disconnected_targets: Annotated[int | None, Gauge("Lustre servers that the client has lost touch with.")] = None
    mountpoints: tuple[str, ...] = ()
    """Says where an NFS export is mounted."""


@dataclass(frozen=True, kw_only=True)
class Disks(Record):
    """Holds one reading of the block devices. Each other source has a subclass, since readings are kept by type."""

    disks: tuple[Disk, ...]


@dataclass(frozen=True, kw_only=True)
class NfsExports(Disks):
    pass


@dataclass(frozen=True, kw_only=True)
class LustreClients(Disks):
    pass


@dataclass(frozen=True, kw_only=True)
class CephClients(Disks):
    pass


# This maps each type of remote file system whose I/O gpuwhy can measure to the reading that has the figures.
MEASURED_BY: dict[str, type[Disks]] = {
    "nfs": NfsExports,
    "nfs4": NfsExports,
    "lustre": LustreClients,
    "ceph": CephClients,
}
_UNMEASURED = re.compile(r"fuse(\..*)?|gpfs|wekafs|beegfs|panfs|cifs|smb3|virtiofs|9p|afs|glusterfs|pvfs2|dvs")


def is_remote(fstype: str) -> bool:
    """Returns whether this type of file system bypasses the machine's block devices. All FUSE subtypes count."""
    return fstype in MEASURED_BY or bool(_UNMEASURED.fullmatch(fstype))


@dataclass(frozen=True, kw_only=True)
class NvmeDrive(Record):
    prefix = "nvme"
    device: Annotated[str, Label()]
    temperature_celsius: Annotated[float | None, Gauge("The drive's composite temperature.")]
    temperature_limit_celsius: Annotated[float | None, Gauge("The temperature at which the drive warns.")]


@dataclass(frozen=True, kw_only=True)
class NvmeDrives(Record):
    drives: tuple[NvmeDrive, ...]


@dataclass(frozen=True, kw_only=True)
class FilesystemId(Record):
    prefix = "filesystem"
    mountpoint: Annotated[str, Label()]
    fstype: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class Filesystem(FilesystemId):
    stuck: Annotated[bool | None, Gauge("1 while the file system does not answer.")]
    read_only: Annotated[bool, Gauge("1 if it is mounted read-only.")]
    size_bytes: Annotated[int | None, Gauge("Capacity.")] = None
    used_bytes: Annotated[int | None, Gauge("Space in use.")] = None
    available_bytes: Annotated[int | None, Gauge("Space left for users other than root.")] = None
    inodes: Annotated[int | None, Gauge("Inodes in all. Absent where there is no fixed number.")] = None
    free_inodes: Annotated[int | None, Gauge("Inodes left.")] = None


@dataclass(frozen=True, kw_only=True)
class Filesystems(Record):
    filesystems: tuple[Filesystem, ...]
    filesystems_left_out: Annotated[int | None, Gauge("File systems beyond the limit, which have no series.")] = None
