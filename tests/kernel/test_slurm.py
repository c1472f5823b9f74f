"""A real Slurm under cgroup v2, with the shipped prolog, two users, and limits on cores and memory."""

import json
import sys

import pytest

from tests.kernel.exporter import run_beside_gpus, scraped
from tests.kernel.outcome import SLOW_FILES, outcome
from tests.slurm import node
from tests.support import confined
from tests.support.tools import ROOT, need_root, tool

pytestmark = pytest.mark.kernel

# The guest has no systemd, so Slurm makes its scope by itself.
CGROUPS = "CgroupPlugin=cgroup/v2\nIgnoreSystemd=yes\nConstrainCores=yes\nConstrainRAMSpace=yes\nMinRAMSpace=1"


def test_slurms_jobs_have_their_owners_limits_and_verdicts(tmp_path):
    need_root("making Slurm's users and devices")
    tool("slurmd")
    node.write_files(tmp_path, "", cgroups=CGROUPS, cpus=4, counted="CR_CPU_Memory")
    (tmp_path / "boot").write_text(node.BOOT)
    visible = json.dumps([[sys.base_prefix, sys.prefix, str(ROOT), str(tmp_path)], None])
    script = f"""
        slow_files
        mount -t tmpfs -o mode=755 none spool
        groups=/sys/fs/cgroup
        mkdir -p $groups/system.slice/slurmd.service
        for each in . system.slice; do echo +cpuset +cpu +memory +pids >$groups/$each/cgroup.subtree_control; done
        sh -c 'echo $$ >$0/cgroup.procs; exec "$@"' $groups/system.slice/slurmd.service \\
            {sys.executable} {confined.__file__} '{visible}' /bin/sh boot >node.log 2>&1 &
        for try in $(seq 40); do sleep 2; [ -e booted ] && [ "$(sinfo --noheader --format=%T)" = idle ] && break; done
        serve
        submit() {{
            setpriv --reuid=$1 --regid=$1 --clear-groups sbatch --parsable --chdir="$PWD/home/$1" \\
                --gres=gpu:1 --cpus-per-task=1 --mem=$2 --wrap "$3" >$1.job
        }}
        submit user1 16M "exec $JOB cached /mnt/samples"
        submit user2 100M "busybox md5sum /dev/zero & exec $JOB compute 0.3"
        for try in $(seq 30); do sleep 2; [ -s gpu/0.pids ] && [ -s gpu/1.pids ] && break; done
        cat /proc/$(cut -d= -f1 gpu/0.pids)/cgroup >cgroup
        watch jobs
        busybox wget -q -O accounts.json http://127.0.0.1:19473/api/v1/jobs
    """
    # A narrow affinity is to blame only if other cores are free.
    run_beside_gpus(tmp_path, script, count=2, devices=["-smp", "4"])
    scrape = scraped(tmp_path, "jobs")
    assert (tmp_path / "cgroup").read_text().startswith("0::/system.slice/")
    accounts = {each["id"]: each for each in json.loads((tmp_path / "accounts.json").read_text())["jobs"]}
    for gpu, (user, mib) in enumerate((("user1", 16), ("user2", 100))):
        owner = {"gpu": gpu, "user": user, "hpc_job": (tmp_path / f"{user}.job").read_text().strip()}
        assert scrape.get("gpu_workload_info", **owner) == 1
        assert accounts[owner["hpc_job"]]["memory_limit_bytes"] == mib << 20
    assert outcome(tmp_path, "jobs", SLOW_FILES) == (["memory_pressure", "cpu_affinity"], {"GpuJobLosingTime"})
