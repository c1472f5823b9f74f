"""The gauges of swap, block devices and NFS on a stock kernel, against the kernel's own tools; verdicts and alerts."""

import re

import pytest
from pytest import approx

from tests.kernel.exporter import run_beside_gpus, scraped
from tests.kernel.guest import KERNEL
from tests.kernel.outcome import outcome, verdicts

pytestmark = pytest.mark.kernel

SLOW_DEVICE = (["storage_read/slow_device"], {"GpuHostStorageSlow", "GpuJobLosingTime"})


def test_swap_on_a_device_on_zram_and_through_zswap(tmp_path):
    script = """
        load brd zram zsmalloc zbud lzo lzo-rle
        echo 256M >/sys/block/zram0/disksize
        truncate --size=256M /run/swap
        load loop
        losetup /dev/loop0 /run/swap
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        mkdir /sys/fs/cgroup/job
        serve
        job 0 job touch 48
        watch enough
        kill $!
        echo 24M >/sys/fs/cgroup/job/memory.max
        for each in device:loop0:0 zram:zram0:0 zswap:loop0:1; do
            kind=${each%%:*} device=/dev/$(echo $each | cut -d: -f2)
            echo ${each##*:} >/sys/module/zswap/parameters/enabled
            mkswap --quiet $device; swapon $device
            job 0 job touch 48
            watch on-$kind
            kill $!; wait $! || true
            swapoff $device
            settled $kind
            cp /proc/vmstat $kind.vmstat
        done
    """
    run_beside_gpus(tmp_path, script)
    before = 0
    for kind in ("device", "zram", "zswap"):
        pages = {name: int(count) for name, count in map(str.split, (tmp_path / f"{kind}.vmstat").open())}
        swapped_in = scraped(tmp_path, kind).get("swap_bytes_total", direction="in") / 4096
        assert swapped_in == pages["pswpin"] + pages["zswpin"] > before + 10_000, kind
        before = swapped_in
    assert pages["zswpin"] > 10_000
    swapping = (["swap"], {"GpuHostSwapping", "GpuHostSwapUsed", "GpuJobLosingTime"})
    expected = {"enough": (["none"], set()), "on-device": swapping, "on-zram": swapping, "on-zswap": swapping}
    assert {name: outcome(tmp_path, name) for name in expected} == expected


def test_the_latency_of_a_slow_block_device(tmp_path):
    script = """
        load brd dm_delay
        mkdir -p /run/lock
        dmsetup create slow --noudevsync --table "0 $(blockdev --getsz /dev/ram0) delay /dev/ram0 0 40"
        serve
        job 0 . direct /dev/dm-0 20
        (sleep 14; iostat -o JSON -dxy dm-0 12 1 >iostat.json) &
        watch slow
        wait $!
    """
    run_beside_gpus(tmp_path, script)
    theirs = float(re.search(r'"r_await": ([\d.]+)', (tmp_path / "iostat.json").read_text())[1]) / 1000
    assert theirs >= 0.04
    assert scraped(tmp_path, "slow").get("storage_latency_seconds", device="dm-0", operation="read") == approx(
        theirs, rel=0.1
    )
    assert outcome(tmp_path, "slow") == SLOW_DEVICE


def test_a_slow_nvme_drive_with_two_paths_counts_once(tmp_path):
    """QEMU's null driver has no data, and takes a set time for each request."""
    devices = ["-blockdev", f"null-co,node-name=slow,size={64 << 20},read-zeroes=on,latency-ns=30000000"]
    devices += ["-device", "nvme-subsys,id=drive"]
    for path in range(2):
        devices += ["-device", f"nvme,id=path{path},serial=made-up,subsys=drive"]
    devices += ["-device", "nvme-ns,drive=slow,bus=path0,shared=on"]
    script = """
        load crc64_rocksoft_generic crct10dif_generic nvme
        serve
        echo round-robin | tee /sys/class/nvme-subsystem/*/iopolicy
        drive=$(basename /dev/nvme*n1)
        job 0 . direct /dev/$drive 20
        watch slow
        kill $!
        settled end
        cp /proc/diskstats diskstats
    """
    run_beside_gpus(tmp_path, script, devices=devices)
    paths = re.findall(r" nvme\d+c\d+n1 \d+ \d+ (\d+)", (tmp_path / "diskstats").read_text())
    ((drive, latency),) = scraped(tmp_path, "slow").by("storage_latency_seconds", "device", operation="read").items()
    assert len(paths) == 2
    assert 0.03 <= latency < 0.036
    end = scraped(tmp_path, "end")
    assert end.by("storage_bytes_total", "device", operation="read") == {drive: 512 * sum(map(int, paths))}
    assert end.by("nvme_temperature_celsius", "device") == approx({"nvme0": 49.85, "nvme1": 49.85})  # QEMU says 323 K.
    assert outcome(tmp_path, "slow") == SLOW_DEVICE


def test_nfs_that_is_slow_then_dead_and_then_back(tmp_path):
    """The delay is on the server's port alone. Version 4.2 has two connections.

    At the end the exporter runs as in a container that has the host's pids, but none of these mounts.
    """
    script = f"""
        load nfsd nfsv3 nfsv4 sch_netem sch_prio cls_u32
        export PATH=$PATH:{KERNEL}/usr/sbin:{KERNEL}/sbin
        export LD_LIBRARY_PATH=$LD_LIBRARY_PATH:{KERNEL}/usr/lib/x86_64-linux-gnu:{KERNEL}/lib/x86_64-linux-gnu
        for each in /var/lib /srv /mnt; do mount -t tmpfs none $each; done
        mkdir -p /var/lib/nfs/v4recovery /mnt/3 /mnt/4 /run/rpcbind
        touch /var/lib/nfs/etab
        head -c 4M /dev/zero >/srv/data
        mount -t nfsd nfsd /proc/fs/nfsd
        exportfs -i -o fsid=0,ro,no_subtree_check,insecure 127.0.0.1:/srv
        # Version 3 needs rpcbind, which gives up root for this user.
        echo _rpc:x:999:999::/run/rpcbind:/bin/false | cat /etc/passwd - >/run/passwd
        mount --bind /run/passwd /etc/passwd
        rpcbind -f &
        sleep 2
        rpc.mountd --port 20048
        rpc.nfsd --host 127.0.0.1 --grace-time 10 --lease-time 10
        busybox mount -t nfs -o vers=3,addr=127.0.0.1,nolock,port=2049,mountport=20048 127.0.0.1:/srv /mnt/3
        busybox mount -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1,nconnect=2 127.0.0.1:/ /mnt/4
        delay() {{
            tc qdisc add dev lo root handle 1: prio
            tc qdisc add dev lo parent 1:3 netem delay 60ms
            tc filter add dev lo parent 1: protocol ip u32 match ip dport 2049 0xffff flowid 1:3
        }}
        watch_with_the_kernel() {{
            (sleep 16; cp /proc/self/mountstats $1.before) &
            watch $1
            cp /proc/self/mountstats $1.after
        }}
        serve
        job 0 . direct /mnt/3/data 3
        job 1 . direct /mnt/4/data 3
        watch quick
        delay
        watch_with_the_kernel slow
        tc qdisc change dev lo parent 1:3 netem loss 100%
        sleep 20; watch dead
        tc qdisc delete dev lo root
        for try in $(seq 30); do
            sleep 4; scrape back
            grep -q 'filesystem_stuck.* 1.0' back.metrics || break
        done
        watch back
        kill $exporter; wait $exporter || true
        delay
        echo 'umount --lazy /mnt/3 /mnt/4; exec "$@"' >container
        inside="unshare --mount sh container"
        serve
        watch_with_the_kernel container
    """
    run_beside_gpus(tmp_path, script, count=2)
    for where in ("slow", "container"):
        texts = ((tmp_path / f"{where}.{when}").read_text() for when in ("before", "after"))
        before, after = (re.findall(r"\sREAD: (\d+)(?: \d+){6} (\d+)", each) for each in texts)
        theirs = [(int(b[1]) - int(a[1])) / (int(b[0]) - int(a[0])) / 1000 for a, b in zip(before, after, strict=True)]
        ours = scraped(tmp_path, where).by("storage_latency_seconds", "device", operation="read")
        assert [ours[each] for each in ("127.0.0.1:/srv", "127.0.0.1:/")] == approx(theirs, rel=0.1), where
        assert min(theirs) >= 0.06
    for state, is_stuck in (("slow", 0), ("dead", 1), ("back", 0)):
        stuck = scraped(tmp_path, state).by("filesystem_stuck", "mountpoint")
        assert (stuck["/mnt/3"], stuck["/mnt/4"]) == (is_stuck, is_stuck), state
    for state, named in (("slow", ["127.0.0.1:/srv,", "127.0.0.1:/,"]), ("dead", ["/mnt/3 does", "/mnt/4 does"])):
        for own, gpu in zip(named, verdicts(tmp_path, state), strict=True):
            assert [each for each in named if each in " ".join(gpu["evidence"])] == [own]
    healthy, starved = (["none"] * 2, set()), ["storage_read/remote_mount"] * 2
    slow = (starved, {"GpuHostStorageSlow", "GpuJobLosingTime"})
    dead = (starved, {"GpuHostMountStuck", "GpuSharedResourceSlowSevere"})
    expected = {"quick": healthy, "slow": slow, "dead": dead, "back": healthy, "container": slow}
    assert {name: outcome(tmp_path, name) for name in expected} == expected
