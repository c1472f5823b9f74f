"""NFS, Lustre, Ceph, and the layers of block devices, on made-up files."""

import errno
import os
import shutil

import pytest
from pytest import approx

from gpuwhy.sources.host_reader import SourceAbsentError
from gpuwhy.sources.nfs import NfsReader
from tests.support.made_up_hardware import nfs_block, write_ceph, write_lustre
from tests.support.stepped import SteppedHost, reader_of


def over_ten_seconds(tree, source, write, **config):
    host = SteppedHost(tree.root, *source.split(), **config)
    for at in (0, 10):
        write(at)
        scrape = host.read_at(at)
    assert host.reader.problems == []
    return scrape


@pytest.mark.parametrize("transport", ["tcp 832 0 1 0 11 6 6 0 1 0 2 3 4", "rdma 0 0 1 0 0" + " 7" * 23, "quic"])
def test_an_nfs_export(tree, transport):
    def write(at):
        tree.write("proc/1/mountstats", nfs_block(r"server:/my\040data", "/data", at, transport=transport))

    scrape = over_ten_seconds(tree, "nfs", write)
    latencies = scrape.by("storage_latency_seconds", "operation", device="server:/my data", kind="network")
    assert latencies == approx({"read": 0.004, "write": 0.02, "metadata": 0.001})
    assert scrape.by("storage_bytes_per_second", "operation") == {"read": 200 * 2**20, "write": 10 * 2**20}
    assert scrape.get("storage_retransmissions_per_second") == 2
    assert scrape.get("storage_queue_depth") == approx(1.1)


def test_mounts_of_one_superblock_count_once_and_distinct_ones_are_kept(tree):
    mounts = [("s:/a", "4.1", 50), ("s:/a", "4.1", 50), ("s:/a/pvc-1", "4.1", 50), ("s:/a", "3", 51)]
    mounts += [("s:/b", "4.1", 52), ("s:/b", "4.1", 53)]
    lines = (f"9 1 0:{minor} / /m{n} rw - nfs4 {export} rw" for n, (export, _, minor) in enumerate(mounts))
    tree.write("proc/1/mountinfo", "\n".join(lines))

    def write(at):
        blocks = (nfs_block(export, f"/m{n}", at, version) for n, (export, version, _) in enumerate(mounts))
        tree.write("proc/1/mountstats", "".join(blocks) + "device nfsd mounted on /proc/fs/nfsd with fstype nfsd")

    reads = over_ten_seconds(tree, "nfs", write).by("storage_operations_per_second", "device", operation="read")
    assert reads == {"s:/a (v4.1)": 200, "s:/a (v3)": 200, "s:/b": 400}
    points = {each.device: each.mountpoints for each in NfsReader().read(reader_of(tree.root)).disks}
    assert points == {"s:/a (v4.1)": ("/m0", "/m1", "/m2"), "s:/a (v3)": ("/m3",), "s:/b": ("/m4", "/m5")}


def test_a_superblock_keeps_its_name_as_pods_come_and_go(tree):
    host = SteppedHost(tree.root, "nfs")
    for at, names in enumerate(("b", "ab", "a")):
        tree.write("proc/1/mountinfo", "\n".join(f"9 1 0:50 / /{name} rw - nfs4 s:/{name} rw" for name in names))
        tree.write("proc/1/mountstats", "".join(nfs_block(f"s:/{name}", f"/{name}", at) for name in names))
        scrape = host.read_at(at)
    assert scrape.by("storage_operations_per_second", "device", operation="read") == {"s:/b": 200}


def test_a_lustre_target_that_was_taken_out_of_service_is_not_missed(tree):
    write_lustre(tree, 0, state="DISCONN\n    import_flags: [ invalid, deactive ]")
    assert SteppedHost(tree.root, "lustre").read_at(0).get("storage_disconnected_targets") == 0


def test_lustre_by_its_calls_to_the_servers(tree):
    scrape = over_ten_seconds(tree, "lustre", lambda at: write_lustre(tree, at, state="DISCONN" if at else "FULL"))
    assert scrape.by("storage_latency_seconds", "operation", device="scratch") == approx(
        {"read": 0.004, "metadata": 0.0005}
    )
    assert scrape.by("storage_bytes_per_second", "operation") == {"read": 100 * 2**20, "write": 0}
    assert scrape.get("storage_disconnected_targets") == 1


def test_a_lustre_remount_keeps_its_series_and_a_garbled_target_gives_no_false_rate(tree):
    write_lustre(tree, 100)
    host = SteppedHost(tree.root, "lustre")
    before = host.read_at(0).get("storage_operations_total", operation="read")
    shutil.rmtree(tree.root / "sys/kernel/debug")
    write_lustre(tree, 0, suffix="ffff000011112222")
    assert host.read_at(10).get("storage_operations_total", operation="read") == before
    tree.write(
        "sys/kernel/debug/lustre/osc/scratch-OST0000-osc-ffff000011112222/stats", "ost_read x samples [usec] 1 1 1"
    )
    assert host.read_at(20).select("storage_operations_total") == []
    assert len(host.reader.problems) == 1


def test_lustre_behind_a_closed_debugfs_is_denied_and_a_blind_spot(tree, serve):
    with pytest.raises(SourceAbsentError):
        SteppedHost(tree.root, "lustre").read_at(0)
    tree.write("sys/fs/lustre/llite/scratch-ffff88105db50000/uuid", "")
    kinds = ("lustre", "gpfs", "fuse.s3fs", "xfs")
    for kind in kinds:
        (tree.root / "rootfs" / kind).mkdir()
    tree.write("proc/1/mountinfo", "\n".join(f"9 1 0:{n} / /{kind} rw - {kind} x rw" for n, kind in enumerate(kinds)))
    scrape = serve(*tree.flags).scrape()
    assert scrape.state("lustre") == "denied"
    spots = {each.labels["fstype"]: each.labels["reason"] for each in scrape.select("filesystem_blind_spot_info")}
    assert spots == {"lustre": "denied", "gpfs": "unsupported", "fuse.s3fs": "unsupported"}


@pytest.mark.parametrize("split", [True, False])
def test_ceph_latency_comes_from_the_change_in_its_mean(tree, split):
    scrape = over_ten_seconds(tree, "ceph", lambda at: write_ceph(tree, 1000 + 100 * at, 1000 + 450 * at, split))
    assert scrape.by("storage_latency_seconds", "operation", device="ceph:0f923fe5") == {"read": approx(0.01)}
    assert scrape.get("storage_bytes_per_second", operation="read") == 409_600


def test_ceph_latency_is_withheld_where_rounding_would_decide_it(tree):
    tree.write("proc/1/mountinfo", "9 1 0:50 / / rw - ceph mon:/ rw")
    scrape = over_ten_seconds(tree, "ceph filesystem", lambda at: write_ceph(tree, 10**8 + 100 * at, 1000 + at // 10))
    assert scrape.get("filesystem_blind_spot_info", reason="too_coarse") == 1
    assert scrape.get("storage_operations_per_second", operation="read") == 100
    assert scrape.select("storage_latency_seconds") == []


def reads_by_device(tree, counts, **config):
    tree.write("proc/diskstats", "\n".join(f"8 0 {name}" + f" {count}" * 11 for name, count in counts.items()))
    return (
        SteppedHost(tree.root, "diskstats", **config)
        .read_at(0)
        .by("storage_operations_total", "device", operation="read")
    )


@pytest.mark.parametrize("on_the_namespace", [0, 7])
def test_nvme_multipath_counts_once(tree, on_the_namespace):
    assert reads_by_device(tree, {"nvme0n1": on_the_namespace, "nvme0c0n1": 3, "nvme0c1n1": 4}) == {"nvme0n1": 7}


def test_raid_and_device_mapper_count_once_unless_asked_for(tree):
    for member in ("md0/slaves/nvme0n1p1", "md0/slaves/nvme1n1", "dm-0/slaves/md0", "dm-1/slaves/loop0"):
        tree.write(f"sys/block/{member}", "")
    counts = {"nvme0n1": 3, "nvme0n1p1": 3, "nvme1n1": 4, "md0": 7, "dm-0": 7, "loop0": 1, "dm-1": 1}
    assert reads_by_device(tree, counts) == {"nvme0n1": 3, "nvme1n1": 4, "dm-1": 1}
    assert len(reads_by_device(tree, counts, storage={"stacked_devices": True})) == 5


def test_nvme_temperature_without_limits_that_are_not_set(tree):
    tree.write_all(
        {
            "sys/class/nvme/nvme0/hwmon4/temp1_input": 41_850,
            "sys/class/nvme/nvme0/hwmon4/temp1_max": 65_261_850,
            "sys/class/nvme/nvme1/device/hwmon/hwmon5/temp1_input": 38_850,
            "sys/class/nvme/nvme1/device/hwmon/hwmon5/temp1_max": 81_850,
        }
    )
    scrape = SteppedHost(tree.root, "nvme").read_at(0)
    assert scrape.by("nvme_temperature_celsius", "device") == {"nvme0": 41.85, "nvme1": 38.85}
    assert scrape.by("nvme_temperature_limit_celsius", "device") == {"nvme1": 81.85}


@pytest.mark.parametrize(("code", "stuck"), [(errno.ESTALE, 1), (errno.ENOTCONN, 1), (errno.EACCES, None)])
def test_a_pods_remote_volume_that_refuses(tree, code, stuck):
    tree.write("proc/1/mountinfo", "9 1 0:50 / /var/lib/kubelet/pods/1/volumes/data rw - nfs4 s:/a rw")
    host = SteppedHost(tree.root, "filesystem")
    host.reader.isolation = lambda mounts, _: dict.fromkeys(mounts, OSError(code, os.strerror(code)))
    scrape = host.read_at(0)
    assert (scrape.get("filesystem_stuck"), scrape.get("filesystem_read_only")) == (stuck, 0)
