"""The gauges of swap, block devices and NFS on a stock kernel, against the kernel's own tools."""

import re
import sys

import pytest
from pytest import approx

from tests.kernel.exporter import PRELUDE, scraped
from tests.kernel.guest import KERNEL, run_in_a_guest

pytestmark = pytest.mark.kernel


def test_swap_on_a_device_on_zram_and_through_zswap(tmp_path):
    (tmp_path / "touch.py").write_text("pages = bytearray(48 << 20)\nfor _ in range(3):\n pages[::4096] = b'1' * 12288")
    script = f"""
        load brd zram zsmalloc zbud lzo lzo-rle
        echo 256M >/sys/block/zram0/disksize
        truncate --size=256M /run/swap
        load loop
        losetup /dev/loop0 /run/swap
        echo +memory >/sys/fs/cgroup/cgroup.subtree_control
        mkdir /sys/fs/cgroup/job
        echo 24M >/sys/fs/cgroup/job/memory.max
        serve
        for each in device:loop0:0 zram:zram0:0 zswap:loop0:1; do
            kind=${{each%%:*}} device=/dev/$(echo $each | cut -d: -f2)
            echo ${{each##*:}} >/sys/module/zswap/parameters/enabled
            mkswap --quiet $device; swapon $device
            sh -c 'echo $$ >/sys/fs/cgroup/job/cgroup.procs; exec {sys.executable} -S touch.py'
            swapoff $device
            settled $kind
            cp /proc/vmstat $kind.vmstat
        done
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    before = 0
    for kind in ("device", "zram", "zswap"):
        pages = {name: int(count) for name, count in map(str.split, (tmp_path / f"{kind}.vmstat").open())}
        swapped_in = scraped(tmp_path, kind).get("swap_bytes_total", direction="in") / 4096
        assert swapped_in == pages["pswpin"] + pages["zswpin"] > before + 10_000, kind
        before = swapped_in
    assert pages["zswpin"] > 10_000


def test_the_latency_of_a_slow_block_device(tmp_path):
    script = """
        load brd dm_delay
        mkdir -p /run/lock
        dmsetup create slow --noudevsync --table "0 $(blockdev --getsz /dev/ram0) delay /dev/ram0 0 40"
        echo 'storage: {stacked_devices: true}' >config.yml
        serve --config.file=config.yml
        while dd if=/dev/dm-0 of=/dev/null bs=4k count=500 iflag=direct 2>/dev/null; do :; done &
        sleep 6
        iostat -o JSON -dxy dm-0 12 1 >iostat.json
        scrape slow
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    theirs = float(re.search(r'"r_await": ([\d.]+)', (tmp_path / "iostat.json").read_text())[1]) / 1000
    assert theirs >= 0.04
    assert scraped(tmp_path, "slow").get("storage_latency_seconds", device="dm-0", operation="read") == approx(
        theirs, rel=0.1
    )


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
        dd if=/dev/$drive of=/dev/null bs=4k count=700 iflag=direct 2>/dev/null &
        sleep 15; scrape slow
        wait $!
        settled end
        cp /proc/diskstats diskstats
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {}, devices=devices)
    paths = re.findall(r" nvme\d+c\d+n1 \d+ \d+ (\d+)", (tmp_path / "diskstats").read_text())
    ((drive, latency),) = scraped(tmp_path, "slow").by("storage_latency_seconds", "device", operation="read").items()
    assert len(paths) == 2
    assert 0.03 <= latency < 0.036
    end = scraped(tmp_path, "end")
    assert end.by("storage_bytes_total", "device", operation="read") == {drive: 512 * sum(map(int, paths))}
    assert end.by("nvme_temperature_celsius", "device") == approx({"nvme0": 49.85, "nvme1": 49.85})  # QEMU says 323 K.


def test_nfs_that_is_slow_then_dead_and_then_back(tmp_path):
    """The delay is on the server's port alone. Version 4.2 has two connections.

    At the end the exporter runs as in a container that has the host's pids, but none of these mounts.
    """
    script = f"""
        load nfsd nfsv3 nfsv4 sch_netem sch_prio cls_u32
        export PATH=$PATH:{KERNEL}/usr/sbin:{KERNEL}/sbin
        export LD_LIBRARY_PATH={KERNEL}/usr/lib/x86_64-linux-gnu:{KERNEL}/lib/x86_64-linux-gnu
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
            tc qdisc add dev lo parent 1:3 netem delay 40ms
            tc filter add dev lo parent 1: protocol ip u32 match ip dport 2049 0xffff flowid 1:3
        }}
        delay
        serve
        for version in 3 4; do
            while dd if=/mnt/$version/data of=/dev/null bs=4k iflag=direct 2>/dev/null; do :; done &
        done
        sleep 16; cp /proc/self/mountstats before; sleep 12; cp /proc/self/mountstats after
        scrape slow
        tc qdisc change dev lo parent 1:3 netem loss 100%
        sleep 40; scrape dead
        tc qdisc delete dev lo root
        for try in $(seq 30); do
            sleep 4; scrape back
            grep -q 'filesystem_stuck.* 1.0' back.metrics || break
        done
        kill $exporter; wait $exporter || true
        delay
        echo 'umount --lazy /mnt/3 /mnt/4; exec "$@"' >container
        inside="unshare --mount sh container"
        serve
        sleep 14; scrape container
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    before, after = (
        re.findall(r"\sREAD: (\d+)(?: \d+){6} (\d+)", (tmp_path / it).read_text()) for it in ("before", "after")
    )
    theirs = [(int(b[1]) - int(a[1])) / (int(b[0]) - int(a[0])) / 1000 for a, b in zip(before, after, strict=True)]
    for where in ("slow", "container"):
        ours = scraped(tmp_path, where).by("storage_latency_seconds", "device", operation="read")
        assert [ours[each] for each in ("127.0.0.1:/srv", "127.0.0.1:/")] == approx(theirs, rel=0.1), where
    assert min(theirs) >= 0.04
    for state, is_stuck in (("slow", 0), ("dead", 1), ("back", 0)):
        stuck = scraped(tmp_path, state).by("filesystem_stuck", "mountpoint")
        assert (stuck["/mnt/3"], stuck["/mnt/4"]) == (is_stuck, is_stuck), state
