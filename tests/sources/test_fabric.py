"""Adapters that no public capture covers, on made-up counters, and ethtool's ioctl on a real interface."""

import errno
import json
import re
import shutil
import sys

import pytest
from pytest import approx

from gpuwhy.sources import ethtool
from gpuwhy.sources.host_reader import SourceAbsentError
from tests.support import kernel
from tests.support.host_tree import IB_PORT, ROCE_PORT
from tests.support.stepped import SteppedHost, reader_of, scrape_of, source
from tests.support.tools import need_root, tool

# Rates. Each adapter receives 1000 bytes a second, and has 3 loss events.
ADAPTERS = {
    "efa": (
        "Unknown",
        {"rx_bytes": 1000, "rdma_read_bytes": 900, "retrans_pkts": 2, "rx_drops": 1, "impaired_remote_conn_events": 5},
        5,
    ),
    "broadcom": (
        "Ethernet",
        {"rx_bytes": 1000, "to_retransmits": 2, "oos_drop_count": 1, "rx_cnp_pkts": 5, "active_qps": 9},
        5,
    ),
    "amd": (
        "Ethernet",
        {"rx_rdma_ucast_bytes": 1000, "tx_rdma_retx_pkts": 2, "tx_rdma_ack_timeout": 1, "rx_rdma_ecn_pkts": 5},
        5,
    ),
    "intel": (
        "Ethernet",
        {"ip4InOctets": 600, "ip6InOctets": 400, "tcpRetransSegs": 2, "ip4InDiscards": 1, "cnpHandled": 5},
        5,
    ),
}


@pytest.mark.parametrize(("link_layer", "rates", "congestion"), ADAPTERS.values(), ids=ADAPTERS)
def test_each_drivers_counters_fill_the_same_metrics(tree, link_layer, rates, congestion):
    port, host = "sys/class/infiniband/any0/ports/1", SteppedHost(tree.root, "rdma")
    tree.write_all({f"{port}/state": "4: ACTIVE", f"{port}/link_layer": link_layer})
    for at in (0, 10):
        tree.write_all({f"{port}/hw_counters/{name}": rate * at for name, rate in rates.items()})
        scrape = host.read_at(at)
    assert scrape.get("rdma_bytes_per_second", device="any0", direction="receive") == 1000
    assert scrape.get("rdma_loss_events_per_second", device="any0") == approx(3)
    assert scrape.get("rdma_congestion_events_per_second", device="any0") == congestion
    assert host.reader.problems == []


@pytest.mark.parametrize(
    ("rates", "loss", "unseen"),
    [
        ({"sent_pkts": 300, "rcvd_pkts": 100, "completer_retry_err": 4}, 0.01, []),
        ({"new_kind_of_packets": 300}, None, ["traffic", "loss"]),
    ],
)
def test_loss_is_a_share_of_the_packets_or_else_a_blind_spot(tree, rates, loss, unseen):
    port, host = "sys/class/infiniband/any0/ports/1", SteppedHost(tree.root, "rdma")
    tree.write_all({f"{port}/state": "4: ACTIVE", f"{port}/link_layer": "Ethernet"})
    for at in (0, 10):
        tree.write_all({f"{port}/hw_counters/{name}": rate * at for name, rate in rates.items()})
        scrape = host.read_at(at)
    assert scrape.get("rdma_loss_ratio", device="any0") == loss
    assert list(scrape.by("rdma_blind_spot_info", "what", device="any0")) == unseen


def test_a_counter_at_its_maximum_is_no_proof_of_calm(tree):
    host = SteppedHost(tree.root, "rdma")
    tree.write_all({f"{IB_PORT}/counters/port_rcv_errors": 65535, f"{IB_PORT}/counters/port_rcv_data": 2**32 - 1})
    host.read_at(0)
    scrape = host.read_at(10)
    assert list(scrape.by("rdma_saturated_info", "event")) == ["port_rcv_errors", "port_rcv_data"]
    assert list(scrape.by("rdma_loss_events_per_second", "device")) == ["mlx5_1"]
    assert list(scrape.by("rdma_bytes_per_second", "device", direction="receive")) == ["mlx5_1"]


def test_only_a_port_that_was_active_can_be_lost(tree):
    host = SteppedHost(tree.root, "rdma", network={"expected_rdma_ports": 2})
    tree.write(f"{ROCE_PORT}/state", "1: DOWN")
    scrape = host.read_at(0)
    of_the_uncabled = {sample.name for sample in scrape.samples if sample.labels.get("device") == "mlx5_1"}
    assert of_the_uncabled == {"gpuwhy_rdma_info", "gpuwhy_rdma_state", "gpuwhy_rdma_physical_state"}
    assert (scrape.by("rdma_link_lost", "device"), scrape.get("rdma_missing_ports")) == ({"mlx5_0": 0}, 1)
    tree.write(f"{IB_PORT}/state", "2: INIT")
    assert host.read_at(5).by("rdma_link_lost", "device") == {"mlx5_0": 1}
    shutil.rmtree(tree.root / "sys/class/infiniband")
    assert host.read_at(10).by("rdma_link_lost", "device") == {"mlx5_0": 1}


def test_an_adapter_that_moves_into_a_pod_is_not_lost(tree):
    tree.write("sys/devices/18:00.0/driver", "")
    (tree.root / "sys/class/infiniband/mlx5_0/device").symlink_to(tree.root / "sys/devices/18:00.0")
    host = SteppedHost(tree.root, "rdma")
    host.read_at(0)
    shutil.rmtree(tree.root / "sys/class/infiniband/mlx5_0")
    assert host.read_at(5).by("rdma_link_lost", "device") == {"mlx5_1": 0}


def test_a_bonded_port_knows_its_members(tree):
    tree.write_all({f"{ROCE_PORT}/gid_attrs/ndevs/0": "bond0", "sys/class/net/bond0/bonding/slaves": "eth0 eth1"})
    assert [port.interfaces for port in source("rdma").read(reader_of(tree.root)).ports] == [(), ("eth0", "eth1")]


def test_switch_managers_and_virtual_functions_are_not_read(tree):
    functions = {
        "mlx5_0": "18:00.0",
        "mlx5_1": "18:00.1",
        "mlx5_2": "40:00.0",
        "mlx5_3": "40:00.2",
        "mlx5_4": "99:00.2",
    }
    for name, address in functions.items():
        tree.write_all({f"sys/devices/{address}/vpd": "", f"sys/class/infiniband/{name}/ports/1/state": "4: ACTIVE"})
        (tree.root / f"sys/class/infiniband/{name}/device").symlink_to(tree.root / "sys/devices" / address)
    tree.write("sys/devices/18:00.1/vpd", "\udc82V3 SMDL=SW_MNG")
    (tree.root / "sys/devices/40:00.2/physfn").symlink_to("../40:00.0")
    assert list(SteppedHost(tree.root, "rdma").read_at(0).by("rdma_state", "device")) == ["mlx5_2", "mlx5_4"]


STATISTICS = {
    "mlx5": (
        {"rx_prio3_pause_duration": 150_000, "rx_prio4_pause_duration": 100_000, "rx_prio3_pause": 7}
        | {"rx_pause_ctrl_phy": 7, "rx_discards_phy": 2, "rx_prio3_buf_discard": 2, "rx12_packets": 99},
        0.25,
    ),
    "broadcom": ({"pfc_pri3_rx_duration_us": 250_000, "rx_pfc_ena_frames_pri3": 7, "rx_total_discard_pkts": 2}, 0.25),
    "intel and aws": ({"rx_priority_3_xoff.nic": 7, "bw_in_allowance_exceeded": 2}, None),
}


@pytest.mark.parametrize(("rates", "paused"), STATISTICS.values(), ids=STATISTICS)
def test_pause_time_and_discards(tree, rates, paused):
    def reading(at):
        return ethtool.read(reader_of(tree.root), None, lambda *_: {name: rate * at for name, rate in rates.items()})

    scrape = scrape_of([(at, reading(at)) for at in (0, 10)])
    assert scrape.get("network_pause_ratio", device="eth0", direction="receive") == paused
    assert scrape.by("network_pause_frames_total", "direction") == {"receive": 70}
    assert list(scrape.by("network_discards_total", "event").values()) == [20]


def test_an_interface_of_the_same_name_in_another_namespace_is_not_mistaken(tree):
    with pytest.raises(OSError, match="another network namespace") as raised:
        ethtool.Statistics()("lo", "02:00:00:00:00:01")
    assert raised.value.errno == errno.ENODEV
    with pytest.raises(SourceAbsentError, match="host's network namespace"):
        ethtool.read(reader_of(tree.root), None, ethtool.Statistics())


AS_NOBODY = """
import json, os, re, subprocess, sys
from gpuwhy.sources.ethtool import Statistics
read, address = Statistics(re.compile(b".*")), open("/sys/class/net/wide0/address").read().strip()
read("wide0", address)
subprocess.run([sys.argv[1], "-L", "wide0", "rx", "8"], check=True)
os.setuid(65534)
print(json.dumps(read("wide0", address)))
"""


def test_the_ioctl_agrees_with_ethtool_also_after_the_count_grows(cleanup):
    need_root("a network namespace")
    program, (namespace, _) = tool("ethtool"), cleanup.enter_context(kernel.linked_namespaces())
    queues = ("numrxqueues", "8", "numtxqueues", "8")
    kernel.run("ip", "-n", namespace, "link", "add", "wide0", *queues, "type", "veth", "peer", "name", "wide1", *queues)
    kernel.run(*kernel.inside(namespace), program, "-L", "wide0", "rx", "1", "tx", "1")
    ours = json.loads(kernel.run(*kernel.inside(namespace), sys.executable, "-c", AS_NOBODY, program))
    theirs = re.findall(r"(\S+): (\d+)", kernel.run(*kernel.inside(namespace), program, "-S", "wide0"))
    assert ours == {name: int(value) for name, value in theirs}
    assert ours["peer_ifindex"] > 0
    assert "rx_queue_7_drops" in ours
