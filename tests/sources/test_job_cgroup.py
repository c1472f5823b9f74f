import pytest

from gpuwhy.model.job import Cgroup, CpuQuota, IoLimit, MemoryLimit
from gpuwhy.sources.host_reader import Roots
from gpuwhy.sources.job.cgroup import read_cgroup
from tests.support.stepped import reader_of
from tests.support.tools import outside_data

PRESSURE = "some avg10=0.00 avg60=0.00 avg300=0.00 total=2500000"
EXPECTED = {
    "quota": CpuQuota(cores=2, periods=100, throttled_periods=40),
    "io_limits": (IoLimit(device="nvme0n1", operation="read", unit="bytes", per_second=3000, used=777),),
    "memory": MemoryLimit(bytes=4096, times_reached=9, refaults=5),
}


def cgroup_of(tree, membership, files):
    tree.write_all({"proc/7/cgroup": membership} | {f"sys/fs/cgroup/{path}": text for path, text in files.items()})
    (tree.root / "sys/dev/block").mkdir(parents=True)
    (tree.root / "sys/dev/block/259:0").symlink_to("../../devices/pci/nvme/nvme0n1")
    return read_cgroup(reader_of(tree.root).roots, 7)


def test_v2_with_the_limits_on_the_pod(tree):
    files = {
        "cgroup.controllers": "cpu io memory",
        "pod/cpu.max": "200000 100000",
        "pod/cpu.stat": "usage_usec 1\nnr_periods 100\nnr_throttled 40",
        "pod/io.max": "259:0 rbps=3000 wbps=max riops=max wiops=max",
        "pod/io.stat": "8:0 rbytes=1 wbytes=2\n259:0 rbytes=777 wbytes=0 rios=4 wios=0",
        "pod/memory.max": 8192,
        "pod/memory.high": 4096,
        "pod/memory.events": "low 0\nhigh 7\nmax 2",
        "pod/memory.stat": "workingset_refault_anon 1\nworkingset_refault_file 5",
        "pod/a:b/cpu.max": "400000 100000",
        "pod/a:b/memory.max": "max",
        "pod/a:b/io.pressure": PRESSURE,
    }
    assert cgroup_of(tree, "0::/pod/a:b", files) == Cgroup(**EXPECTED, pressure_seconds={"io": 2.5})


@pytest.mark.parametrize("counted_on", ["pod", "pod/container"])
def test_of_two_equal_limits_the_one_that_is_hit_counts(tree, counted_on):
    limits = {"cpu.max": "200000 100000", "memory.max": 4096}
    files = {f"{level}/{name}": text for level in ("pod", "pod/container") for name, text in limits.items()}
    files |= {f"{counted_on}/memory.events": "max 9", f"{counted_on}/cpu.stat": "nr_periods 100\nnr_throttled 40"}
    found = cgroup_of(tree, "0::/pod/container", files | {"cgroup.controllers": "cpu memory"})
    assert (found.quota, found.memory.times_reached) == (EXPECTED["quota"], 9)


def test_v1_beside_a_unified_hierarchy(tree):
    files = {
        "cpu,cpuacct/job/cpu.cfs_quota_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_period_us": 50000,
        "cpu,cpuacct/job/cpu.stat": "nr_periods 100\nnr_throttled 40",
        "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
        "blkio/job/blkio.throttle.read_bps_device": "259:0 3000",
        "blkio/job/blkio.throttle.io_service_bytes_recursive": "259:0 Read 777\n259:0 Write 1\nTotal 778",
        "memory/job/memory.limit_in_bytes": 4096,
        "memory/job/memory.failcnt": 9,
        "memory/job/memory.stat": "workingset_refault_file 0\ntotal_workingset_refault_file 5",
        "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
        "unified/job/memory.pressure": PRESSURE,
    }
    membership = "5:cpuset:/other\n4:memory:/job/step\n3:blkio:/job\n2:cpu,cpuacct:/job/step\n0::/job"
    assert cgroup_of(tree, membership, files) == Cgroup(**EXPECTED, pressure_seconds={"memory": 2.5})


def test_a_path_from_another_cgroup_namespace_is_never_joined_to_the_root(tree):
    assert cgroup_of(tree, "0::/../../pod", {"cgroup.controllers": ""}) is None


def test_a_captured_slurm_job(tree):
    root = outside_data("captures/host/slurm-cgroup-v2")
    (job,) = root.rglob("job_4")
    tree.write("proc/7/cgroup", f"0::/{job.relative_to(root / 'sys/fs/cgroup')}")
    tree.write("sys/fs/cgroup/cgroup.controllers", "")
    for top in (root / "sys/fs/cgroup").iterdir():
        if top.is_dir():
            (tree.root / "sys/fs/cgroup" / top.name).symlink_to(top)
    cgroup = read_cgroup(Roots(f"{tree.root}/proc", f"{tree.root}/sys"), 7)
    assert (cgroup.quota, cgroup.memory.bytes) == (None, int((job / "memory.max").read_text()))


@pytest.mark.parametrize(
    ("v1", "v2", "expected"),
    [("THAWED", "frozen 0", False), ("FREEZING", "frozen 0", True), ("THAWED", "frozen 1", True), ("", "", None)],
)
def test_either_hierarchy_can_freeze_a_job(tree, v1, v2, expected):
    files = {"freezer/job/freezer.state": v1, "unified/job/cgroup.events": f"populated 1\n{v2}"}
    assert cgroup_of(tree, "2:freezer:/job\n0::/job", files).is_frozen is expected
