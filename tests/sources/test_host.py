"""From the kernel's text to the published value."""

import errno
import os
import re

import pytest
from pytest import approx

from gpuwhy.sources import diskstats, netclass, vmstat
from gpuwhy.sources import host_reader as reader
from gpuwhy.sources.host_reader import SourceAbsentError, SourceError
from tests.support.host_tree import IB_PORT
from tests.support.stepped import SteppedHost, reader_of, source

PAGE = os.sysconf("SC_PAGE_SIZE")


@pytest.fixture
def scrape(tree):
    host = SteppedHost(tree.root)
    host.read_at(0)
    tree.advance_to(10)
    scrape = host.read_at(10)
    assert host.reader.problems == []
    return scrape


def test_cpu(scrape):
    assert scrape.get("cpu_seconds_total", mode="user") == 808
    assert scrape.get("cpu_busy_ratio") == approx(0.5), "guest time is already inside user"
    assert scrape.get("cpu_busiest_core_ratio") == approx(0.8)
    assert scrape.get("cpu_iowait_ratio") == approx(0.15)
    assert scrape.get("cpu_iowait_cores") == approx(0.3)
    assert scrape.get("cpu_cores") == 2
    assert scrape.by("cpu_governor_cores", "governor") == {"performance": 1, "schedutil": 1}
    assert scrape.by("load_average", "period") == {"1m": 1.5, "5m": 0.75, "15m": 0.25}
    assert scrape.by("pressure_waiting_ratio", "resource") == approx({"cpu": 0.25, "memory": 0.01, "io": 0.5})
    assert scrape.by("pressure_stalled_seconds_total", "resource") == approx({"memory": 10.1, "io": 505})


@pytest.mark.parametrize("steal", [(0, 0, 1_844_674_407_370, 1_844_674_407_000), (0, 0, 10**7, 10**7), (900, 0, 0, 0)])
def test_a_steal_counter_that_leaps_or_falls_moves_no_ratio(tree, steal):
    host = SteppedHost(tree.root, "cpu")
    for at, ticks in zip((0, 5, 10, 15), steal, strict=True):
        times = f"{1000 + 25 * at} 0 0 {1000 + 75 * at} 0 0 0 {ticks} 0 0"
        tree.write("proc/stat", f"cpu  {times}\ncpu0 {times}")
        scrape = host.read_at(at)
        assert scrape.get("cpu_busy_ratio") in (None, approx(0.25))
        assert scrape.get("cpu_busiest_core_ratio") in (None, approx(0.25))
        assert (scrape.get("cpu_seconds_total", mode="steal") or 0) < 1e6
    assert scrape.get("cpu_busy_ratio") == approx(0.25)


def test_memory(scrape):
    assert scrape.get("memory_available_ratio") == 0.25
    assert scrape.get("memory_cached_bytes") == 200_000 * 1024
    assert scrape.get("swap_used_bytes") == 2**20
    assert scrape.by("swap_bytes_per_second", "direction") == {"in": 10 * PAGE, "out": 20 * PAGE}
    assert scrape.by("memory_reclaimed_bytes_total", "mode") == {"background": 7070 * PAGE, "direct": 3030 * PAGE}
    assert scrape.get("memory_allocation_stalls_total") == 9
    assert scrape.get("memory_refaults_total") == 3
    assert scrape.get("memory_oom_kills_total") == 2


def test_swap_is_counted_in_the_kernels_page_size():
    assert vmstat.parse("pswpin 2\n", 65536).value.swap_bytes_total == {"in": 131072}


def test_pages_that_zswap_serves_are_swap_traffic():
    assert vmstat.parse("pswpin 2\nzswpin 40\npswpout 0\nzswpout 9\n", 1).value.swap_bytes_total == {"in": 42, "out": 9}


def test_a_core_that_comes_back_without_its_idle_time_moves_no_ratio(tree):
    host = SteppedHost(tree.root, "cpu")
    for at in range(0, 40, 10):
        busy, idle = 25 * at + 1000, 75 * at + 1000
        other = idle - 1500 * (at >= 20)
        lines = (("cpu", 2 * busy, idle + other), ("cpu0", busy, idle), ("cpu1", busy, other))
        tree.write("proc/stat", "".join(f"{name} {user} 0 0 {rest} 0 0 0 0\n" for name, user, rest in lines))
        scrape = host.read_at(at)
    assert scrape.get("cpu_busy_ratio") == approx(0.25)


def test_storage(scrape):
    assert scrape.by("storage_latency_seconds", "kind", operation="read") == approx(
        {"flash": 0.002, "rotating": 0.008, "network": 0.004}
    )
    assert scrape.by("storage_operations_per_second", "operation", device="sda") == {"read": 200, "write": 50}
    assert scrape.by("storage_bytes_per_second", "operation", device="sda") == {"read": 100 * 2**20, "write": 2**20}
    assert scrape.by("storage_queue_depth", "device") == approx({"nvme0n1": 1.5, "sda": 1.5, "rbd0": 1.5})


def test_network(scrape):
    assert scrape.by("network_packet_loss_ratio", "device") == {"eth0": approx(0.005)}, "unwanted protocols are no loss"
    assert scrape.get("network_packets_per_second") == 1000
    assert scrape.by("network_utilization_ratio", "direction") == approx({"receive": 0.5, "transmit": 0.1})
    assert scrape.get("network_mtu_bytes") == 1500
    assert scrape.get("tcp_retransmit_ratio") == approx(0.01)


def test_rdma(scrape):
    assert scrape.by("rdma_bytes_per_second", "direction", device="mlx5_0") == {"receive": 10e9, "transmit": 5e9}
    assert scrape.get("rdma_utilization_ratio", device="mlx5_0", direction="receive") == approx(0.2)
    assert scrape.by("rdma_loss_events_per_second", "device") == {"mlx5_0": 2, "mlx5_1": 7}
    assert scrape.by("rdma_congestion_events_per_second", "device") == {"mlx5_1": 42}
    assert scrape.get("rdma_info", device="mlx5_1", link_layer="ethernet", netdev="eth0") == 1
    assert scrape.by("rdma_state", "device") == {"mlx5_0": 4, "mlx5_1": 4}


def test_one_reading_gives_no_rates(tree):
    names = {sample.name for sample in SteppedHost(tree.root).read_at(0).samples}
    assert not names & {"gpuwhy_cpu_iowait_ratio", "gpuwhy_swap_bytes_per_second", "gpuwhy_rdma_loss_events_per_second"}


def test_without_operations_there_is_no_latency_and_no_loss_ratio(tree):
    host = SteppedHost(tree.root)
    host.read_at(0)
    scrape = host.read_at(10)
    assert scrape.get("storage_operations_per_second", device="sda", operation="read") == 0
    for name in ("storage_latency_seconds", "network_packet_loss_ratio", "tcp_retransmit_ratio"):
        assert scrape.select(name) == []


def test_one_overflow_under_two_names_counts_once(tree):
    host = SteppedHost(tree.root, "netdev")
    for at, packets, lost in ((0, 0, 0), (10, 990, 10)):
        tree.write("proc/1/net/dev", f"eth0: 0 {packets} 0 {lost} {lost} 0 0 0 0 0 0 0 0 0 0 0")
        tree.write("sys/class/net/eth0/statistics/rx_missed_errors", lost)
        scrape = host.read_at(at)
    assert scrape.get("network_packet_loss_ratio") == approx(0.01)


def test_a_made_up_link_speed_gives_no_utilization(tree):
    tree.write("sys/class/net/eth0/speed", 1000)
    host = SteppedHost(tree.root, "netdev", "netclass")
    host.read_at(0)
    tree.advance_to(10)
    assert host.read_at(10).select("network_utilization_ratio") == []


@pytest.mark.parametrize("speed", ["-1", "0", "65535", "4294967295"])
def test_unknown_link_speed(tree, speed):
    tree.write("sys/class/net/eth0/speed", speed)
    assert netclass.read(reader_of(tree.root), None).links[0].speed_bytes_per_second is None


def test_only_hardware_and_bonds_are_watched_unless_included(tree):
    for name in ("bond0", "eth0.100", "weave1"):
        tree.write(f"sys/devices/virtual/net/{name}/mtu", 9000)
        (tree.root / f"sys/class/net/{name}").symlink_to(f"../../devices/virtual/net/{name}")
    tree.write("sys/devices/virtual/net/bond0/bonding/slaves", "eth0")
    tree.write("sys/class/net/bonding_masters", "bond0")

    def watched(include):
        return [link.device for link in netclass.read(reader_of(tree.root), include).links]

    assert watched(None) == ["bond0", "eth0"]
    assert watched(re.compile(r"eth0\.\d+")) == ["bond0", "eth0", "eth0.100"]


@pytest.mark.parametrize(("link", "monitor", "down"), [("up", "up", 0), ("down", "up", 1), ("up", "down", 1)])
def test_a_bond_counts_its_members_that_are_down(tree, link, monitor, down):
    tree.write("sys/class/net/bond0/bonding/slaves", "eth0 eth1")
    tree.write("sys/class/net/eth1/operstate", link)
    tree.write("sys/class/net/eth1/bonding_slave/mii_status", monitor)
    links = netclass.read(reader_of(tree.root), None).links
    assert {each.device: each.bond_members_down for each in links} == {"bond0": down, "eth0": None, "eth1": None}


def test_partitions_are_told_from_devices_whose_names_only_look_alike():
    names = ["sda", "sda1", "sdaa", "dm-1", "dm-10", "nvme0n1", "nvme0n1p2", "nvme0n10", "md1", "md127", "md1p1"]
    rows = diskstats.parse("\n".join(f"8 0 {name}" + " 1" * 11 for name in names)).value
    assert list(rows) == ["sda", "sdaa", "dm-1", "dm-10", "nvme0n1", "nvme0n10", "md1", "md127"]


@pytest.mark.parametrize(
    ("name", "files", "kind"),
    [
        ("sdb", {"queue/rotational": 0}, "flash"),
        ("vda", {"queue/rotational": 1}, "unknown"),
        ("sdb", {}, "unknown"),
        ("nvme1n1", {"device/transport": "rdma"}, "network"),
        ("nvme1n1", {"device/nvme1/transport": "tcp"}, "network"),
        ("nvme1n1", {"device/model": "Amazon Elastic Block Store   "}, "network"),
        ("dm-0", {"queue/rotational": 0, "slaves/nvme0n1p1": "", "slaves/sda2": ""}, "rotating"),
        ("md0", {"queue/rotational": 1, "slaves/nvme0n1p1": ""}, "flash"),
    ],
)
def test_kind_of_disk(tree, name, files, kind):
    tree.write_all({f"sys/block/{name}/{file}": text for file, text in files.items()})
    tree.write("proc/diskstats", f"8 0 {name}" + " 1" * 11)
    assert [disk.kind for disk in source("diskstats").read(reader_of(tree.root)).disks] == [kind]


def test_file_systems_are_listed_once_and_match_statvfs(tree):
    for folder in ("bind", "auto", "var/lib/kubelet/pods/x", "dev/shm", os.fsdecode(b"caf\xe9\n")):
        (tree.root / "rootfs" / folder).mkdir(parents=True)
    tree.write(
        "proc/1/mountinfo",
        "1 1 8:1 /sub /bind rw - ext4 /dev/sda1 rw\n2 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
        "3 1 0:9 / /auto rw - autofs auto rw\n4 1 8:2 / /var/lib/kubelet/pods/x rw - xfs /dev/sdb rw\n"
        "5 1 0:7 / /dev/shm rw - ramfs old rw\n6 1 0:8 / /dev/shm rw - tmpfs shm rw\n"
        "7 1 8:3 / /caf\udce9\\012 rw - xfs /dev/sdc ro\n8 1 8:4 / /gone rw - xfs /dev/sdd rw",
    )
    scrape = SteppedHost(tree.root, "filesystem").read_at(0)
    assert scrape.by("filesystem_read_only", "mountpoint") == {"/": 0, "/dev/shm": 0, r"/caf\xe9\n": 1}
    usage = os.statvfs(tree.root)
    assert scrape.get("filesystem_size_bytes", mountpoint="/") == usage.f_blocks * usage.f_frsize


def test_used_share_leaves_out_the_reserve_and_a_dead_mount_shows_as_stuck(tree):
    usage = os.statvfs_result((4096, 1024, 1000, 200, 150, 50, 40, 40, 0, 255))
    host = SteppedHost(tree.root, "filesystem")
    host.reader.isolation = lambda mounts, _: dict(zip(mounts, (usage, TimeoutError("no answer")), strict=True))
    scrape = host.read_at(0)
    assert scrape.by("filesystem_used_ratio", "mountpoint") == {"/": approx(800 / 950)}
    assert scrape.by("filesystem_inodes_used_ratio", "mountpoint") == {"/": approx(0.2)}
    assert scrape.by("filesystem_stuck", "mountpoint") == {"/": 0, "/data set": 1}


def test_thousands_of_mounts_of_one_type_displace_no_other(tree):
    for number in range(2000):
        (tree.root / f"rootfs/{number}").mkdir()
    lines = "".join(f"\n9 1 0:{1000 + number} / /{number} rw - tmpfs tmpfs rw" for number in range(2000))
    tree.write("proc/1/mountinfo", (tree.root / "proc/1/mountinfo").read_text() + lines)
    scrape = SteppedHost(tree.root, "filesystem").read_at(0)
    shown = scrape.by("filesystem_stuck", "mountpoint")
    assert (len(shown), scrape.get("filesystems_left_out"), {"/", "/data set"} <= set(shown)) == (128, 1874, True)


def failing(monkeypatch, suffix, code):
    """Makes reads of some files fail as sysfs files do, and lists the attempts."""
    attempts, real = [], reader.read_text

    def read_text(path):
        if re.search(suffix, path):
            attempts.append(path)
            raise OSError(code, os.strerror(code), path)
        return real(path)

    monkeypatch.setattr(reader, "read_text", read_text)
    return attempts


def test_an_unsupported_rdma_counter_is_asked_once_and_costs_only_itself(tree, monkeypatch):
    attempts = failing(monkeypatch, "mlx5_0.*port_rcv_data", errno.EINVAL)
    host = SteppedHost(tree.root, "rdma")
    host.read_at(0)
    assert list(host.read_at(5).by("rdma_bytes_total", "direction", device="mlx5_0")) == ["transmit"]
    assert len(attempts) == 1
    assert host.reader.problems == []


def test_a_counter_that_is_refused_once_comes_back(tree, monkeypatch):
    host = SteppedHost(tree.root, "rdma")
    host.read_at(0)
    failing(monkeypatch, "mlx5_0.*link_downed", errno.EINVAL)
    assert list(host.read_at(5).by("rdma_link_downs_total", "device")) == ["mlx5_1"]
    assert len(host.reader.problems) == 1
    monkeypatch.undo()
    assert list(host.read_at(10).by("rdma_link_downs_total", "device")) == ["mlx5_0", "mlx5_1"]


def test_a_garbled_rdma_counter_is_dropped_and_a_full_one_is_flagged(tree):
    tree.write_all({f"{IB_PORT}/counters/port_xmit_data": "12\0x", f"{IB_PORT}/counters/link_downed": 255})
    host = SteppedHost(tree.root, "rdma")
    scrape = host.read_at(0)
    assert list(scrape.by("rdma_bytes_total", "direction", device="mlx5_0")) == ["receive"]
    assert scrape.by("rdma_saturated_info", "device", event="link_downed") == {"mlx5_0": 1}
    assert [problem.dropped_value for problem in host.reader.problems] == [True]


def test_pressure_that_is_built_in_but_switched_off_is_absent(tree, monkeypatch):
    failing(monkeypatch, "pressure/", errno.EOPNOTSUPP)
    with pytest.raises(SourceAbsentError, match="psi=1"):
        source("pressure").read(reader_of(tree.root))


def test_a_hidden_pid_1_falls_back_to_the_own_namespace(tree, monkeypatch):
    tree.write("proc/net/snmp", "Tcp: InSegs OutSegs RetransSegs\nTcp: 1 2 3")
    failing(monkeypatch, "proc/1/net", errno.EACCES)
    assert source("netstat").read(reader_of(tree.root)).retransmitted_segments_total == 3


def test_one_garbled_line_costs_only_its_device(tree):
    tree.write("proc/diskstats", "8 0 sda 1 2 x\n8 16 sdb" + " 1" * 11)
    host = SteppedHost(tree.root, "diskstats")
    assert list(host.read_at(0).by("storage_busy_seconds_total", "device")) == ["sdb"]
    assert len(host.reader.problems) == 1


def test_a_file_of_junk_fails_its_source(tree):
    tree.write("proc/meminfo", "\udcff\udcfe junk")
    with pytest.raises(SourceError, match="meminfo holds nothing"):
        source("meminfo").read(reader_of(tree.root))
