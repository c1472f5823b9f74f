"""Verdicts on real processes under the limits of cgroup v2, nested as Kubernetes and Slurm nest them."""

import json

import pytest

from tests.kernel.exporter import GPUWHY, PRELUDE
from tests.kernel.guest import run_in_a_guest

pytestmark = pytest.mark.kernel


def test_a_limit_is_named_on_whichever_level_it_stands(tmp_path):
    script = f"""
        load brd dm_delay ext4 crc32c_generic
        mkdir -p /run/lock /run/data
        dmsetup create slow --noudevsync --table "0 $(blockdev --getsz /dev/ram0) delay /dev/ram0 0 5"
        mkfs.ext4 -q -O ^has_journal /dev/dm-0
        mount /dev/dm-0 /run/data
        head -c 12M /dev/zero >/run/data/samples
        sync; echo 1 >/proc/sys/vm/drop_caches
        groups=/sys/fs/cgroup
        for each in . cpu memory io io/step_0; do
            mkdir -p $groups/$each/leaf
            echo +cpu +memory +io >$groups/$each/cgroup.subtree_control
        done
        for each in cpu cpu/leaf; do echo 20000 100000 >$groups/$each/cpu.max; done
        for each in memory memory/leaf; do echo 6M >$groups/$each/memory.max; done
        echo "$(cat /sys/block/ram1/dev) rbps=100000" >$groups/io/io.max
        start() {{ sh -c "echo \\$\\$ >$groups/$1/leaf/cgroup.procs; exec $2" >/dev/null 2>&1 &
            pids="$pids --pid=$!"; }}
        start cpu "busybox md5sum /dev/zero"
        start memory "busybox md5sum $(yes /run/data/samples | head -n 3000 | xargs)"
        start io/step_0 "dd if=/dev/ram1 bs=512 iflag=direct conv=noerror count=32768 of=/dev/null"
        {GPUWHY} diagnose --json --no-collector.stacks --duration=12s $pids >verdicts.json
    """
    run_in_a_guest(tmp_path, PRELUDE + script, {})
    # Without a GPU, the time in which the emulated process computes has no cause.
    jobs = json.loads((tmp_path / "verdicts.json").read_text())["jobs"]
    found = [next((it["cause"], it["pattern"]) for it in each["findings"] if it["cause"] != "unknown") for each in jobs]
    assert found == [("cpu_quota", None), ("memory_pressure", None), ("storage_read", "io_limit")]
