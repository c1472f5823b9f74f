"""statvfs on the mounts in /proc/1/mountinfo."""

import os
import re
from dataclasses import dataclass

from gpuwhy.model.storage import Filesystem, Filesystems
from gpuwhy.sources.parsing import Parsed
from gpuwhy.sources.probe import Probe

# Kernel interfaces, images that are always full, and autofs, which mounts when it is asked.
_IGNORED_TYPES = re.compile(
    r"autofs|binfmt_misc|bpf|cgroup2?|configfs|debugfs|devpts|devtmpfs|efivarfs|erofs|fusectl|hugetlbfs"
    r"|iso9660|mqueue|nfsd|nsfs|proc|pstore|ramfs|rootfs|rpc_pipefs|securityfs|selinuxfs|squashfs|sysfs"
    r"|tracefs|fuse\.(gvfsd-fuse|lxcfs|portal|snapfuse|squashfuse.*)"
)


@dataclass(frozen=True)
class Mount:
    mountpoint: str
    fstype: str
    device_number: str
    root: str
    read_only: bool


def read(probe: Probe, exclude: re.Pattern[str]) -> Filesystems:
    mounts = probe.accept(f"{probe.roots.procfs}/1/mountinfo", parse(probe.host_file("mountinfo")))
    rootfs = probe.roots.rootfs.rstrip("/")
    answers = probe.isolation(_worth_watching(mounts, exclude), lambda mount: os.statvfs(rootfs + mount.mountpoint))
    filesystems = []
    for mount, answer in answers.items():
        if isinstance(answer, FileNotFoundError):  # unmounted since, or not visible from this container
            continue
        if isinstance(answer, Exception):
            probe.report(mount.mountpoint, answer)
            if isinstance(answer, TimeoutError):
                filesystems.append(_filesystem(mount, None))
        elif answer.f_bfree > answer.f_blocks or answer.f_bavail > answer.f_blocks:
            probe.drop(mount.mountpoint, "more free than in all")
        elif answer.f_blocks:
            filesystems.append(_filesystem(mount, answer))
    return Filesystems(filesystems=tuple(filesystems))


def parse(text: str) -> Parsed[list[Mount]]:
    mounts, skipped = [], []
    for line in filter(None, text.split("\n")):
        head, _, tail = (part.split(" ") for part in line.partition(" - "))
        if len(head) < 6 or len(tail) < 3 or not head[4].startswith("/"):
            skipped.append(line)
            continue
        read_only = "ro" in head[5].split(",") + tail[2].split(",")
        mounts.append(Mount(_unescape(head[4]), tail[0], head[2], head[3], read_only))
    return Parsed(mounts or None, skipped)


def _unescape(path: str) -> str:
    return re.sub(r"\\([01][0-7]{2})", lambda match: chr(int(match[1], 8)), path)


def _worth_watching(mounts: list[Mount], exclude: re.Pattern[str]) -> list[Mount]:
    """One mount for each file system: the shortest writable path to the whole of it, where there is one."""
    on_top = {mount.mountpoint: mount for mount in mounts}
    chosen: dict[str, Mount] = {}
    for mount in sorted(on_top.values(), key=lambda each: (each.read_only, each.root != "/", len(each.mountpoint))):
        if not _IGNORED_TYPES.fullmatch(mount.fstype) and not exclude.fullmatch(mount.mountpoint):
            chosen.setdefault(mount.device_number, mount)
    return sorted(chosen.values(), key=lambda each: each.mountpoint)


def _filesystem(mount: Mount, usage: os.statvfs_result | None) -> Filesystem:
    if usage is None:
        return Filesystem(mountpoint=mount.mountpoint, fstype=mount.fstype, read_only=mount.read_only, stuck=True)
    counts_inodes = usage.f_files > 0 and 0 <= usage.f_ffree <= usage.f_files
    return Filesystem(
        mountpoint=mount.mountpoint,
        fstype=mount.fstype,
        read_only=mount.read_only,
        stuck=False,
        size_bytes=usage.f_blocks * usage.f_frsize,
        used_bytes=(usage.f_blocks - usage.f_bfree) * usage.f_frsize,
        available_bytes=usage.f_bavail * usage.f_frsize,
        inodes=usage.f_files if counts_inodes else None,
        free_inodes=usage.f_ffree if counts_inodes else None,
    )
