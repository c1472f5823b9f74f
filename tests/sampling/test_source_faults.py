"""A missing, garbled or blocking source costs only its own series and logs once."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from gpuwhy.sources.job.task import quiet_text
from tests.support.host_tree import IB_PORT
from tests.support.processes import eventually
from tests.support.tools import need_root, tool


def lines_about(exporter, source):
    return [line for line in exporter.log.splitlines() if f"source={source} " in line]


def test_missing_and_garbled_sources(tree, serve):
    exporter = serve(*tree.flags, "--no-collector.nvml")
    assert exporter.scrape().get("swap_used_bytes") == 2**20
    meminfo = (tree.root / "proc/meminfo").read_text()
    tree.write("proc/meminfo", "\x1b[2J junk")
    (tree.root / "proc/loadavg").unlink()
    tree.write("proc/diskstats", "junk\n8 0 sdb" + " 1" * 11)

    scrape = exporter.scrape_when(lambda scrape: scrape.get("source_errors_total", source="meminfo") >= 3)
    assert {source for source, up in scrape.by("source_up", "source").items() if not up} == {"meminfo", "loadavg"}
    assert scrape.get("swap_used_bytes") is None
    assert scrape.select("load_average") == []
    assert scrape.get("cpu_cores") == 2
    assert scrape.get("source_dropped_values_total", source="diskstats") > 1
    assert [len(lines_about(exporter, source)) for source in ("meminfo", "loadavg", "diskstats")] == [1, 1, 1]

    tree.write("proc/meminfo", meminfo)
    exporter.scrape_when(lambda scrape: scrape.get("swap_used_bytes") == 2**20)
    eventually(lambda: "answers again" in lines_about(exporter, "meminfo")[1])


def test_absent_hardware_is_quiet(tree, serve):
    shutil.rmtree(tree.root / "sys/class/infiniband")
    exporter = serve(*tree.flags, "--no-collector.nvml")
    scrape = exporter.scrape()
    assert scrape.state("rdma") == "absent"
    assert scrape.get("source_up", source="rdma") is None
    assert scrape.get("source_errors_total", source="rdma") == 0
    assert lines_about(exporter, "rdma") == []


def test_a_blocking_source_goes_stale_and_recovers(tree, serve):
    exporter = serve(*tree.flags, "--no-collector.nvml")
    tree.block("proc/loadavg")
    scrape = exporter.scrape_when(lambda scrape: scrape.get("source_age_seconds", source="loadavg") > 8)
    assert scrape.state("loadavg") == "stale"
    assert scrape.select("load_average") == []
    assert {source for source, up in scrape.by("source_up", "source").items() if not up} == {"loadavg"}
    assert len(lines_about(exporter, "loadavg")) == 1

    tree.unblock("proc/loadavg", "4.00 0.75 0.25 3/400 999")
    exporter.scrape_when(lambda scrape: scrape.get("load_average", period="1m") == 4)


def test_a_blocking_port_costs_only_that_port_and_does_not_block_exit(tree, serve):
    exporter = serve(*tree.flags, "--no-collector.nvml")
    tree.block(f"{IB_PORT}/state")
    scrape = exporter.scrape_when(lambda scrape: scrape.get("source_errors_total", source="rdma") >= 3)
    assert scrape.by("rdma_state", "device") == {"mlx5_1": 4}
    assert len(lines_about(exporter, "rdma")) == 1
    exporter.popen.terminate()
    assert exporter.popen.wait(20) == 0


# Mounts a FUSE file system that nobody serves, in a mount namespace of its own, and becomes the exporter.
BESIDE_A_DEAD_SERVER = """
import ctypes, os, sys
libc, device = ctypes.CDLL(None, use_errno=True), os.open("/dev/fuse", os.O_RDWR)
os.set_inheritable(device, True)
options = f"fd={device},rootmode=40000,user_id=0,group_id=0".encode()
assert libc.mount(b"dead", os.fsencode(sys.argv[1]), b"fuse", 0, options) == 0, os.strerror(ctypes.get_errno())
os.execv(sys.executable, [sys.executable, "-m", "gpuwhy", *sys.argv[2:]])
"""


def test_a_dead_server_shows_as_a_stuck_mount_and_leaks_no_thread(tree, serve):
    need_root("a FUSE mount")
    if not os.path.exists("/dev/fuse"):
        pytest.skip("this kernel has no FUSE")
    command = (tool("unshare"), "--mount", sys.executable, "-c", BESIDE_A_DEAD_SERVER, tree.root / "rootfs/data set")
    exporter = serve(*tree.flags, "--no-collector.nvml", command=command)
    scrape = exporter.scrape_when(lambda scrape: scrape.get("source_errors_total", source="filesystem") >= 4)
    assert scrape.by("filesystem_stuck", "mountpoint") == {"/": 0, "/data set": 1}
    assert all(scrape.by("source_up", "source").values())
    waits = [quiet_text(str(file)) for file in Path(f"/proc/{exporter.popen.pid}/task").glob("*/wchan")]
    assert sum("fuse" in wait or "request_wait" in wait for wait in waits) == 1
    exporter.popen.terminate()
    assert exporter.popen.wait(20) == 0
