"""The gauges of RDMA, TCP and interfaces on a stock kernel, against the kernel's own tools."""

import json

import pytest

from gpuwhy.signals import figures
from tests.kernel.exporter import PRELUDE, scraped
from tests.kernel.guest import run_in_a_guest

pytestmark = pytest.mark.kernel


def test_soft_roce_with_loss_and_a_link_that_goes_down(tmp_path):
    """This kernel has Soft-RoCE only in the first network namespace, so both ends of the link are there."""
    script = """
        load veth rdma_rxe ib_uverbs rdma_ucm crc32_generic sch_netem
        ip link add va type veth peer name vb
        for end in va:1 vb:2; do
            name=${end%:*}
            echo 1 >/proc/sys/net/ipv4/conf/$name/accept_local
            ip address add 192.0.2.${end#*:}/24 dev $name
            ip link set $name up
            rdma link add rxe_$name type rxe netdev $name
        done
        serve
        for loss in 0 0.05 0.1 1; do
            tc qdisc replace dev va root netem loss $loss% limit 100000
            # Under emulation an answer can take longer than the usual timeout, which would count as a loss.
            send="ib_write_bw --gid-index=1 --duration=18 --size=4096 --tx-depth=8 --CPU-freq --qp-timeout=18"
            $send --ib-dev=rxe_vb >server.log 2>&1 &
            sleep 3
            (sleep 17; scrape during-$loss) &
            $send --ib-dev=rxe_va 127.0.0.1 >client.log 2>&1 || cat client.log
        done
        settled end
        rdma --json statistic show >statistics.json
        ip link set va down
        settled down
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    end = scraped(tmp_path, "end")
    for own in json.loads((tmp_path / "statistics.json").read_text()):
        packets = end.by("rdma_packets_total", "direction", device=own["ifname"])
        assert packets == {"transmit": own["sent_pkts"], "receive": own["rcvd_pkts"]}
        events = end.by("rdma_loss_events_total", "event", device=own["ifname"])
        assert events == {name: own[name] for name in events}
        assert min(sum(packets.values()), sum(events.values())) > 10
    ratios = [scraped(tmp_path, f"during-{it}").get("rdma_loss_ratio", device="rxe_va") for it in (0, 0.05, 0.1, 1)]
    print("RDMA loss ratios:", ratios)
    assert ratios[0] < figures.LOSSY_FABRIC  # The emulated adapter retries now and then by itself.
    assert all(lost / 3 < each < 3 * lost for each, lost in zip(ratios[1:], (0.0005, 0.001, 0.01), strict=True))
    assert scraped(tmp_path, "down").get("rdma_link_lost", device="rxe_va") == 1


def test_tcp_and_interface_loss_and_a_bond_that_loses_a_member(tmp_path):
    script = """
        load veth bonding sch_netem
        export TMPDIR=/run
        ip netns add peer
        for each in "" "-n peer"; do ip $each link add bond type bond mode active-backup miimon 100; done
        for name in one two; do
            ip link add $name type veth peer name $name netns peer
            for each in "" "-n peer"; do ip $each link set $name master bond gso_max_segs 1; done
        done
        ip address add 192.0.2.1/24 dev bond
        ip -n peer address add 192.0.2.2/24 dev bond
        for each in "" "-n peer"; do ip $each link set bond gso_max_segs 1 up; done
        ip netns exec peer iperf3 --server --bind 192.0.2.2 >peer.log &
        echo 'network: {include_devices: one|two}' >config.yml
        serve --config.file=config.yml
        for loss in 0.03 0.3; do
            tc qdisc replace dev bond root netem loss $loss% limit 100000
            (sleep 17; scrape tcp-$loss) &
            iperf3 --client 192.0.2.2 --time 18 --bitrate 30M >client.log
        done
        tc qdisc delete dev bond root
        ip -n peer link set one mtu 1000
        busybox ping -q -c 20 -i 0.05 -W 1 -s 1400 192.0.2.2 || true
        settled end
        nstat --ignore --noupdate --zeros --json >nstat.json
        ip -json -stats link show one >link.json
        ip -n peer link set one down
        sleep 6; settled down
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    low, high = (scraped(tmp_path, f"tcp-{each}").get("tcp_retransmit_ratio") for each in (0.03, 0.3))
    print("TCP retransmit ratios:", low, high)
    assert low < 0.001 < high < 0.006
    end, (link,) = scraped(tmp_path, "end"), json.loads((tmp_path / "link.json").read_text())
    kernels = json.loads((tmp_path / "nstat.json").read_text())["kernel"]
    assert end.get("tcp_retransmitted_segments_total") == kernels["TcpRetransSegs"]
    assert (
        sum(end.by("network_lost_packets_total", "reason", device="one").values())
        == link["stats64"]["tx"]["dropped"]
        >= 20
    )
    assert end.get("network_packet_loss_ratio", device="one") > 0.001
    assert scraped(tmp_path, "down").by("network_up", "device") == {"bond": 1, "one": 0, "two": 1}
