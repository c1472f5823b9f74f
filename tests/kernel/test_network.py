"""The gauges of RDMA, TCP and interfaces on a stock kernel, against the kernel's own tools; verdicts and alerts."""

import json
import sys

import pytest

from tests.kernel.exporter import run_beside_gpus, scraped
from tests.kernel.outcome import outcome
from tests.support.tools import ROOT

pytestmark = pytest.mark.kernel


def test_soft_roce_with_loss_and_a_link_that_goes_down(tmp_path):
    """This kernel has Soft-RoCE only in the first network namespace, so both ends of the link are there.

    The sender is the GPU's process, as one rank of two. Its GPU always shows a wait in a collective, which is made up,
    so only the fabric differs between the verdicts. The link that goes down is a second one.
    """
    script = """
        load veth rdma_rxe ib_uverbs rdma_ucm crc32_generic sch_netem
        ip link add va type veth peer name vb
        ip link add vc type veth peer name vd
        for end in va:1 vb:2 vc:5 vd:6; do
            name=${end%:*}
            echo 1 >/proc/sys/net/ipv4/conf/$name/accept_local
            ip address add 192.0.2.${end#*:}/30 dev $name
            ip link set $name up
            rdma link add rxe_$name type rxe netdev $name
        done
        serve
        send() {
            tc qdisc replace dev va root netem loss $1% limit 100000
            # The emulated adapter sends again whenever its timer runs out, even without loss. 0 turns the timer off.
            [ $1 = 0 ] && timeout=0 || timeout=18
            # Across two cores veth reorders packets, which RDMA takes for loss.
            send="taskset 1 ib_write_bw --gid-index=1 --duration=300 --size=4096 --tx-depth=8 --CPU-freq"
            send="$send --qp-timeout=$timeout"
            $send --ib-dev=rxe_vb >server.log 2>&1 &
            server=$!
            sleep 3
            RANK=0 WORLD_SIZE=2 LOCAL_RANK=0 LOCAL_WORLD_SIZE=1 $send --ib-dev=rxe_va 127.0.0.1 >client.log 2>&1 &
            echo $! >gpu/0.pids
            watch $2
            kill $! $server
        }
        for loss in 0 0.05 0.1 1; do send $loss during-$loss; done
        settled end
        rdma --json statistic show >statistics.json
        ip link set vc down
        send 0 down
    """
    run_beside_gpus(tmp_path, script, model={"busy_file": None, "gpm_2": 14, "gpm_5": 1, "gpm_10": 2})
    end = scraped(tmp_path, "end")
    for own in json.loads((tmp_path / "statistics.json").read_text()):
        packets = end.by("rdma_packets_total", "direction", device=own["ifname"])
        assert packets == {"transmit": own["sent_pkts"], "receive": own["rcvd_pkts"]}
        events = end.by("rdma_loss_events_total", "event", device=own["ifname"])
        assert events == {name: own[name] for name in events}
        assert (min(sum(packets.values()), sum(events.values())) > 10) == (own["ifname"] in ("rxe_va", "rxe_vb"))
    ratios = [scraped(tmp_path, f"during-{it}").get("rdma_loss_ratio", device="rxe_va") for it in (0, 0.05, 0.1, 1)]
    print("RDMA loss ratios:", ratios)
    assert ratios[0] == 0
    assert all(lost / 3 < each < 3 * lost for each, lost in zip(ratios[1:], (0.0005, 0.001, 0.01), strict=True))
    assert scraped(tmp_path, "down").by("rdma_link_lost", "device") == {
        "rxe_va": 0,
        "rxe_vb": 0,
        "rxe_vc": 1,
        "rxe_vd": 1,
    }
    lossy = (["interconnect"], {"GpuHostRdmaLoss", "GpuSharedResourceSlowSevere"})
    expected = {
        "during-0": (["collective"], {"GpuJobLosingTime"}),
        "during-0.05": lossy,
        "during-0.1": lossy,
        "during-1": lossy,
        "down": (["interconnect"], {"GpuHostRdmaLinkLost"}),
    }
    assert {name: outcome(tmp_path, name) for name in expected} == expected


def test_tcp_and_interface_loss_and_a_bond_that_loses_a_member(tmp_path):
    """netem's loss shows only in TCP. The interface drops pings that are too large for its peer, at about that share.

    The job fetches its batches over the bond. So little loss does not starve it, but 8% of what it receives does.
    """
    script = f"""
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
        ip link set bond mtu 2000
        ip netns exec peer {sys.executable} -S {ROOT}/tests/lab/data_server.py 192.0.2.2 9000 >data.log &
        ip netns exec peer iperf3 --server --bind 192.0.2.2 >peer.log &
        echo 'network: {{include_devices: one|two}}' >config.yml
        serve --config.file=config.yml
        # Under emulation even a small batch takes 25 ms, so a healthy job needs long steps.
        STEP=2 job 0 . fetch 192.0.2.2 4
        for each in 0.03:0.8 0.3:0.08; do
            loss=${{each%:*}}
            tc qdisc replace dev bond root netem loss $loss% limit 100000
            busybox ping -q -w 34 -i ${{each#*:}} -s 1800 192.0.2.2 &
            iperf3 --client 192.0.2.2 --time 34 --bitrate 30M >client.log &
            watch tcp-$loss
            wait $!
        done
        tc qdisc delete dev bond root
        settled end
        nstat --ignore --noupdate --zeros --json >nstat.json
        ip -json -stats link show one >link.json
        ip -n peer link set one down
        watch down
        ip -n peer link set one up
        kill $(cut -d= -f1 gpu/0.pids)
        tc -n peer qdisc add dev bond root netem loss 8%
        job 0 . fetch 192.0.2.2 512
        watch starved
    """
    run_beside_gpus(tmp_path, script)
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
    low, high = (scraped(tmp_path, f"tcp-{it}").get("network_packet_loss_ratio", device="one") for it in (0.03, 0.3))
    assert 0 < low < 0.001 < high < 0.006
    assert scraped(tmp_path, "down").by("network_up", "device") == {"bond": 1, "one": 0, "two": 1}
    expected = {
        "tcp-0.03": (["none"], set()),
        "tcp-0.3": (["none"], {"GpuHostTcpRetransmits", "GpuHostPacketLoss"}),
        "down": (["none"], {"GpuHostBondDegraded"}),
        "starved": (["network/packet_loss"], {"GpuJobLosingTime"}),
    }
    assert {name: outcome(tmp_path, name) for name in expected} == expected
