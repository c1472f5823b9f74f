"""Trees that other projects captured, against the values that they expect."""

import contextlib
import itertools
import os
import re

import pytest
from pytest import approx

from gpuwhy.sources import mounts
from gpuwhy.sources.attribution.cgroup_path import parse_paths
from gpuwhy.sources.host_reader import SourceAbsentError
from gpuwhy.sources.job.cgroup_folders import parse_membership
from tests.support.processes import Scrape
from tests.support.stepped import HOST_SOURCES, SteppedHost, reader_of, source
from tests.support.tools import outside_data

PAGE = os.sysconf("SC_PAGE_SIZE")
# The trees of node_exporter and of procfs both have the files of these sources.
IN_BOTH_TREES = ("cpu", "cpufreq", "loadavg", "pressure", "meminfo", "diskstats", "netclass", "netstat", "rdma")
# Our series, node_exporter's series, and the factor between them.
SINGLE = [
    ("load_average", {"period": "1m"}, "node_load1", 1),
    ("load_average", {"period": "15m"}, "node_load15", 1),
    ("cpu_runnable_tasks", {}, "node_procs_running", 1),
    ("memory_size_bytes", {}, "node_memory_MemTotal_bytes", 1),
    ("memory_cached_bytes", {}, "node_memory_Cached_bytes", 1),
    ("memory_dirty_bytes", {}, "node_memory_Dirty_bytes", 1),
    ("swap_size_bytes", {}, "node_memory_SwapTotal_bytes", 1),
    ("swap_bytes_total", {"direction": "in"}, "node_vmstat_pswpin", PAGE),
    ("swap_bytes_total", {"direction": "out"}, "node_vmstat_pswpout", PAGE),
    ("memory_major_faults_total", {}, "node_vmstat_pgmajfault", 1),
    ("memory_oom_kills_total", {}, "node_vmstat_oom_kill", 1),
    ("pressure_waiting_seconds_total", {"resource": "cpu"}, "node_pressure_cpu_waiting_seconds_total", 1),
    ("pressure_waiting_seconds_total", {"resource": "io"}, "node_pressure_io_waiting_seconds_total", 1),
    ("pressure_stalled_seconds_total", {"resource": "io"}, "node_pressure_io_stalled_seconds_total", 1),
    ("tcp_segments_total", {"direction": "transmit"}, "node_netstat_Tcp_OutSegs", 1),
    ("tcp_retransmitted_segments_total", {}, "node_netstat_Tcp_RetransSegs", 1),
]
PER_DEVICE = [
    ("storage_operations_total", {"operation": "read"}, "node_disk_reads_completed_total"),
    ("storage_operations_total", {"operation": "write"}, "node_disk_writes_completed_total"),
    ("storage_bytes_total", {"operation": "read"}, "node_disk_read_bytes_total"),
    ("storage_bytes_total", {"operation": "write"}, "node_disk_written_bytes_total"),
    ("storage_operation_seconds_total", {"operation": "read"}, "node_disk_read_time_seconds_total"),
    ("storage_operation_seconds_total", {"operation": "write"}, "node_disk_write_time_seconds_total"),
    ("storage_busy_seconds_total", {}, "node_disk_io_time_seconds_total"),
    ("storage_queue_seconds_total", {}, "node_disk_io_time_weighted_seconds_total"),
    ("network_mtu_bytes", {}, "node_network_mtu_bytes"),
    ("network_speed_bytes_per_second", {}, "node_network_speed_bytes"),
    ("rdma_state", {}, "node_infiniband_state_id"),
    ("rdma_physical_state", {}, "node_infiniband_physical_state_id"),
    ("rdma_speed_bytes_per_second", {}, "node_infiniband_rate_bytes_per_second"),
    ("rdma_bytes_total", {"direction": "receive"}, "node_infiniband_port_data_received_bytes_total"),
    ("rdma_bytes_total", {"direction": "transmit"}, "node_infiniband_port_data_transmitted_bytes_total"),
    ("rdma_packets_total", {"direction": "receive"}, "node_infiniband_port_packets_received_total"),
    ("rdma_loss_events_total", {"event": "port_xmit_discards"}, "node_infiniband_port_discards_transmitted_total"),
    ("rdma_transmit_wait_ticks_total", {}, "node_infiniband_port_transmit_wait_total"),
    ("rdma_link_downs_total", {}, "node_infiniband_link_downed_total"),
]


@pytest.fixture(scope="module")
def both():
    root = outside_data("captures/host/node-exporter")
    sources = (*IN_BOTH_TREES, "vmstat")
    return SteppedHost(root, *sources).read_at(0), Scrape((root / "expected.prom").read_text())


@pytest.mark.parametrize(("name", "labels", "theirs", "factor"), SINGLE)
def test_host_figures_equal_node_exporters(both, name, labels, theirs, factor):
    assert both[0].get(name, **labels) == approx(both[1].get(theirs) * factor, rel=1e-12)


@pytest.mark.parametrize(("name", "labels", "theirs"), PER_DEVICE)
def test_device_figures_equal_node_exporters(both, name, labels, theirs):
    def by_device(samples):
        # Their run ignored two interfaces, and kept an optical drive and two partitions.
        left_out = ("dmz", "int", "sr0", "mmcblk0p1", "mmcblk0p2")
        wanted = (sample for sample in samples if sample.labels["device"] not in left_out)
        return {(sample.labels["device"], sample.labels.get("port")): sample.value for sample in wanted}

    expected = by_device(both[1].select(theirs))
    assert expected
    assert by_device(both[0].select(name, **labels)) == approx(expected, rel=1e-12)


def test_cpu_time_equals_the_sum_of_node_exporters_cores(both):
    ours = both[0].by("cpu_seconds_total", "mode")
    theirs = {mode: sum(both[1].by("node_cpu_seconds_total", "cpu", mode=mode).values()) for mode in ours}
    # The kernel rounds each core, and the total, down to a tick.
    assert ours == approx(theirs, abs=0.08)


def test_swap_in_use_and_governors_equal_node_exporters(both):
    ours, theirs = both
    in_use = theirs.get("node_memory_SwapTotal_bytes") - theirs.get("node_memory_SwapFree_bytes")
    assert ours.get("swap_used_bytes") == in_use
    for governor, cores in ours.by("cpu_governor_cores", "governor").items():
        assert cores == sum(theirs.by("node_cpu_scaling_governor", "cpu", governor=governor).values())


def test_an_h100_nodes_ports():
    scrape = SteppedHost(outside_data("captures/host/gpud-h100"), "rdma").read_at(0)
    speeds = scrape.by("rdma_speed_bytes_per_second", "device")
    assert sorted(speeds.values()) == [25e9] + [50e9] * 8
    assert list(scrape.by("rdma_info", "device", link_layer="ethernet")) == ["mlx5_bond_0"]
    assert scrape.get("rdma_saturated_info", device="mlx5_1", event="link_downed") == 1
    assert scrape.get("rdma_saturated_info", device="mlx5_1", event="excessive_buffer_overrun_errors") == 1


def test_the_procfs_librarys_tree_reads_without_a_problem():
    sources = (*IN_BOTH_TREES, "netdev")
    host = SteppedHost(outside_data("captures/host/procfs"), *sources)
    scrape = host.read_at(0)
    assert host.reader.problems == []
    assert list(scrape.by("network_bytes_total", "device", direction="receive")) == ["eth0"]
    assert len(scrape.select("rdma_info", link_layer="infiniband")) == 4


def test_a_kubernetes_nodes_mounts_come_down_to_a_few():
    root = outside_data("captures/host/gpud-k8s-mounts")
    assert len(mounts.parse((root / "proc/1/mountinfo").read_text()).value) == 171
    asked = []
    reader = reader_of(root)
    reader.isolation = lambda parts, _: asked.extend(parts) or {}
    source("filesystem").read(reader)
    assert "/" in [mount.mountpoint for mount in asked]
    assert len(asked) == len({mount.device_number for mount in asked}) == 11
    assert not [mount for mount in asked if "/pods/" in mount.mountpoint or mount.fstype == "overlay"]


def test_every_tree_reads_without_a_crash_or_an_impossible_value():
    roots = [root for root in outside_data("captures/host").iterdir() if root.is_dir()]
    assert len(roots) == 11
    for root, name in itertools.product(roots, (*HOST_SOURCES, "amdgpu", "nfs", "lustre", "ceph", "nvme")):
        host = SteppedHost(root, name)
        with contextlib.suppress(SourceAbsentError, FileNotFoundError):
            host.read_at(0)
            samples = host.read_at(10).samples
            assert all(0 <= each.value < 2**63 for each in samples), (root, name)
        assert [each for each in host.reader.problems if each.dropped_value] == [], (root, name)


def test_nfs_equals_node_exporters(both):
    ours = SteppedHost(outside_data("captures/host/node-exporter"), "nfs").read_at(0)
    for version, protocol in (("4.0", "tcp"), ("3", "udp")):
        export = {"device": f"192.168.1.1:/srv/test (v{version})", "operation": "read"}
        for name, theirs in (("operations", "requests"), ("operation_seconds", "request_time_seconds")):
            expected = both[1].get(
                f"node_mountstats_nfs_operations_{theirs}_total", protocol=protocol, operation="READ"
            )
            assert ours.get(f"storage_{name}_total", **export) == expected
        expected = both[1].get("node_mountstats_nfs_total_read_bytes_total", protocol=protocol)
        assert ours.get("storage_bytes_total", **export) == expected


def test_nfs_with_fewer_transmissions_than_calls_and_an_underflowed_queue_time():
    scrape = SteppedHost(outside_data("captures/host/procfs"), "nfs").read_at(0)
    assert scrape.get("storage_retransmissions_total") == 0
    assert scrape.get("storage_operation_seconds_total", operation="metadata") == approx(1953587.717)


def test_telegrafs_mounts_and_drives():
    root = outside_data("captures/host/telegraf")
    scrape = SteppedHost(root, "nfs", "nvme").read_at(0)
    assert len(scrape.select("storage_operations_total", operation="read")) == 4
    expected = re.findall(r"device=(\w+),sensor=nvme_composite temp=(\S+)", (root / "expected-temp.influx").read_text())
    assert scrape.by("nvme_temperature_celsius", "device") == {name: float(degrees) for name, degrees in expected}


def test_lustre_clients():
    old = SteppedHost(outside_data("captures/host/lustre-2.10"), "lustre").read_at(0)
    assert old.get("storage_operations_total", device="lustrefs", operation="write") == 18210286
    assert old.get("storage_operation_seconds_total", operation="write") == approx(110277.857878)
    assert old.get("storage_bytes_total", operation="write") == 65298098221056
    assert old.get("storage_disconnected_targets") == 0

    root = outside_data("captures/host/lustre-2.14")
    theirs = Scrape((root / "expected.prom").read_text()).by("lustre_client_stats_total", "operation")
    calls = sum(theirs[name] for name in ("open", "close", "readdir", "getattr", "unlink", "mkdir", "rmdir", "mknod"))
    assert SteppedHost(root, "lustre").read_at(0).by("storage_operations_total", "operation") == {"metadata": calls}

    ddn = SteppedHost(outside_data("captures/host/lustre-2.14-ddn"), "lustre").read_at(0)
    assert ddn.get("storage_operation_seconds_total", device="fs") == 0.002555


def test_container_paths():
    root = outside_data("captures/host/container-cgroup-paths")
    on_the_host = {1008, 1009, 1016, 1017, 1020, 1021, 1022, 1026}
    in_docker = {1001, 1002, 1003, 1004, 1018}
    for pid in range(1001, 1029):
        paths = parse_membership((root / f"proc/{pid}/cgroup").read_text()).values()
        facts = parse_paths(paths)
        assert bool(facts.container_id) == (pid not in on_the_host), pid
        assert bool(facts.pod_uid) == (pid not in on_the_host | in_docker), pid
        if pid == 1004:
            assert facts.container_id.startswith("ec08435e"), "the inner of two"


@pytest.mark.parametrize(("version", "job"), [("v1", "11"), ("v2", "4")])
def test_slurm_paths(version, job):
    folders = list(outside_data(f"captures/host/slurm-cgroup-{version}").rglob("task_0"))
    assert {parse_paths([str(folder)]).slurm_job for folder in folders} == {job}
