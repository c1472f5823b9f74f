"""Reads the I/O counters of block devices from /proc/diskstats, and each device's kind from /sys/block.

The columns are described in https://docs.kernel.org/admin-guide/iostats.html
"""

import re

from gpuwhy.model.storage import Disk, Disks, StorageKind
from gpuwhy.sources.host_reader import HostReader, link_target, list_folder, read_text
from gpuwhy.sources.parsing import Parsed, parse_counts

# The file always counts in sectors of this size, whatever the device's block size.
SECTOR_BYTES = 512
_PARTITION = re.compile(r"(.*\d)p\d+|(.*\D)\d+")
_NVME_PATH = re.compile(r"(nvme\d+)c\d+(n\d+)")
_READS_COLUMN, _WRITES_COLUMN, _BUSY_COLUMN = 0, 4, 9
# Cloud volumes look like local disks but lie across a network. Their model names start with these words.
_CLOUD_VOLUMES = ("Amazon Elastic Block Store", "nvme_card-pd", "PersistentDisk", "MSFT NVMe Accelerator")


def read(reader: HostReader, exclude: re.Pattern[str], stacked: bool) -> Disks:
    """Returns the block devices that have ever been read or written.

    RAID and device-mapper devices repeat the I/O of their members, so they are included only if `stacked` is set.
    """
    path = f"{reader.roots.procfs}/diskstats"
    rows = reader.accept(path, parse(read_text(path)))
    # Spare nbd and md nodes exist by the dozen without ever being used.
    rows = {
        name: row
        for name, row in _merge_paths(rows).items()
        if not exclude.fullmatch(name) and (row[_READS_COLUMN] or row[_WRITES_COLUMN])
    }

    def repeats_others(name: str) -> bool:
        members = list_folder(f"{_folder(reader, name)}/slaves")
        return any(member in rows or _parent(member) in rows for member in members)

    names = [name for name in rows if stacked or not repeats_others(name)]
    return Disks(disks=tuple(_disk(name, kind_of(reader, name), rows[name]) for name in names))


def _merge_paths(rows: dict[str, list[int]]) -> dict[str, list[int]]:
    """Returns the rows with each NVMe multipath namespace counted once, and without the rows of its paths.

    New kernels count I/O on both the namespace and its paths. Old ones count it only on the paths, which are summed.
    """
    merged = {name: row for name, row in rows.items() if not _NVME_PATH.fullmatch(name)}
    paths: dict[str, list[list[int]]] = {}
    for name in rows.keys() - merged.keys():
        paths.setdefault(_NVME_PATH.sub(r"\1\2", name), []).append(rows[name])
    for name, of_paths in paths.items():
        if not any(merged.get(name, ())):
            merged[name] = [sum(column) for column in zip(*of_paths, strict=True)]
            merged[name][_BUSY_COLUMN] = max(row[_BUSY_COLUMN] for row in of_paths)
    return merged


def _folder(reader: HostReader, name: str) -> str:
    return f"{reader.roots.sysfs}/block/{name.replace('/', '!')}"


def parse(text: str) -> Parsed[dict[str, list[int]]]:
    """Returns the first 11 counters of each whole device. Partitions are left out, since they repeat their disk."""
    rows, skipped = {}, []
    for line in filter(str.strip, text.split("\n")):
        words = line.split()
        # The in-flight column is not used, and some kernels let it underflow.
        columns = parse_counts([*words[3:11], "0", *words[12:14]])
        if len(words) < 14 or columns is None:
            skipped.append(line)
        else:
            rows[words[2]] = columns
    if skipped and not rows:
        return Parsed(None)
    return Parsed({name: columns for name, columns in rows.items() if _parent(name) not in rows}, skipped)


def _parent(name: str) -> str | None:
    """Returns the disk that `name` would be a partition of, judging by the name alone, such as `sda` for `sda1`."""
    match = _PARTITION.fullmatch(name)
    return match[1] or match[2] if match else None


def _disk(name: str, kind: StorageKind, columns: list[int]) -> Disk:
    reads, _, read_sectors, read_ms, writes, _, write_sectors, write_ms, _, busy_ms, queue_ms = columns
    return Disk(
        device=name,
        kind=kind,
        operations_total={"read": reads, "write": writes},
        bytes_total={"read": read_sectors * SECTOR_BYTES, "write": write_sectors * SECTOR_BYTES},
        operation_seconds_total={"read": read_ms / 1000, "write": write_ms / 1000},
        busy_seconds_total=busy_ms / 1000,
        queue_seconds_total=queue_ms / 1000,
    )


def kind_of(reader: HostReader, name: str, depth: int = 0) -> StorageKind:
    """Returns the kind of storage behind a block device. A stacked device has the kind of its slowest member."""
    folder = _folder(reader, name)
    members = list_folder(f"{folder}/slaves") if depth < 8 else []
    if members:
        disks = set(list_folder(f"{reader.roots.sysfs}/block"))
        kinds = {kind_of(reader, each if each in disks else _parent(each) or each, depth + 1) for each in members}
        return max(kinds, key=list(StorageKind).index)
    if (
        name.startswith(("rbd", "nbd", "drbd"))
        or _transports(reader, f"{folder}/device") & {"tcp", "rdma", "fc"}
        or (reader.text(f"{folder}/device/model") or "").startswith(_CLOUD_VOLUMES)
        or re.search(r"/(session\d+|rport-[^/]+)/", link_target(folder))  # iSCSI, Fibre Channel
    ):
        return StorageKind.NETWORK
    rotational = reader.text(f"{folder}/queue/rotational")
    if rotational == "0" or name.startswith("nvme"):
        return StorageKind.FLASH
    # Virtual disks claim to rotate whatever lies behind them.
    if rotational == "1" and not name.startswith(("vd", "xvd", "loop")):
        return StorageKind.ROTATING
    return StorageKind.UNKNOWN


def _transports(reader: HostReader, device: str) -> set[str | None]:
    """Returns the NVMe transports of a device, such as `pcie` or `tcp`.

    With multipath, the device is a subsystem, and the transports are those of the controllers inside it.
    """
    controllers = [f"{device}/{name}" for name in list_folder(device) if re.fullmatch(r"nvme\d+", name)]
    return {reader.text(f"{folder}/transport") for folder in (device, *controllers)}
