"""Verdicts and alerts on real jobs under the limits of cgroup v2, nested as Kubernetes and Slurm nest them."""

import pytest

from tests.kernel.exporter import run_beside_gpus
from tests.kernel.outcome import SLOW_FILES, outcome

pytestmark = pytest.mark.kernel


def test_a_limit_is_named_on_whichever_level_it_stands(tmp_path):
    script = """
        slow_files
        groups=/sys/fs/cgroup
        for each in . cpu memory io io/step_0; do
            mkdir -p $groups/$each/leaf
            echo +cpu +memory +io >$groups/$each/cgroup.subtree_control
        done
        serve
        job 0 cpu/leaf compute 0.1
        job 1 memory/leaf cached /mnt/samples
        job 2 io/step_0/leaf direct /dev/ram1 10
        sleep 5
        for each in cpu cpu/leaf; do echo 20000 100000 >$groups/$each/cpu.max; done
        for each in memory memory/leaf; do echo 14M >$groups/$each/memory.max; done
        echo "$(cat /sys/block/ram1/dev) rbps=50000" >$groups/io/io.max
        watch limited
    """
    run_beside_gpus(tmp_path, script, count=3)
    causes = ["cpu_quota", "memory_pressure", "storage_read/io_limit"]
    assert outcome(tmp_path, "limited", either_way=SLOW_FILES) == (causes, {"GpuJobLosingTime"})
