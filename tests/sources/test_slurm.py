"""Slurm's jobs, from made-up cgroups and processes. `make slurm` checks the same on a real Slurm."""

import os
import shutil
import time

import pytest

from gpuwhy.sources.attribution.slurm import SlurmReader
from tests.nvml_double import H100
from tests.support.made_up_hardware import V1, V2, add_process, add_step
from tests.support.stepped import reader_of

GPU = H100 | {"gpm": 0, "pids": ""}
SLUID = "sEKNKTV3WPV500"


@pytest.fixture
def node(tree, stepped_gpus):
    def start(*gpus, **attribution):
        sources = ["slurm", "workloads", *["jobmap"] * ("job_mapping_dir" in attribution)]
        return stepped_gpus(*gpus, sources=sources, config={"attribution": attribution})[1]

    return start


def holders(host):
    """Each GPU's workloads, with the user where one is named."""
    scrape = host.read(2)
    users = {each.labels["gpu"]: each.labels["user"] for each in scrape.select("gpu_workload_info")}
    shares = scrape.select("gpu_share_ratio")
    return [(each.labels["gpu"], each.labels["workload"], users[each.labels["gpu"]], each.value) for each in shares]


@pytest.mark.parametrize("layout", [V1, V2])
def test_an_idle_allocation_has_its_user_and_its_array_id_without_a_prolog(tree, node, layout):
    add_step(tree, 8, 70, layout=layout, JOB_GPUS="0,2", ARRAY_JOB_ID=7, ARRAY_TASK_ID=0)
    host = node(GPU, GPU, GPU)
    assert holders(host) == [("0", "slurm:7_0", "user1", 1), ("2", "slurm:7_0", "user1", 1)]
    assert host.read().by("gpu_workload_processes", "gpu", hpc_job=8) == {"0": 0, "2": 0}
    shutil.rmtree(tree.root / "sys/fs/cgroup" / layout.partition("/step_")[0].format(job=8))
    assert holders(host) == []


def test_a_cgroup_that_slurm_has_left_behind_holds_nothing(tree, node):
    add_step(tree, 8, 70, JOB_GPUS=0)
    host = node(GPU)
    assert len(holders(host)) == 1
    shutil.rmtree(tree.root / "proc/70")
    tree.write(f"sys/fs/cgroup/{V1.format(job=8, step='batch')}/cgroup.procs", "")
    assert holders(host) == []


def test_a_job_behind_a_sluid(tree, node):
    add_step(tree, 43, 70, layout=f"system.slice/slurmstepd.scope/{SLUID}/step_{{step}}/user", JOB_GPUS=0)
    add_process(tree, 60, uid=0, name="slurmstepd")
    daemon = f"sys/fs/cgroup/system.slice/slurmstepd.scope/{SLUID}/step_batch/slurm/cgroup.procs"
    tree.write_all({daemon: 60, "proc/60/cmdline": "slurmstepd: [43.batch]\0"})
    assert holders(node(GPU)) == [("0", "slurm:43", "user1", 1)]


def test_where_the_environment_is_closed_the_mapping_names_the_gpu_and_the_cgroup_the_user(tree, node):
    add_step(tree, 8, 70)
    (tree.root / "proc/70/environ").unlink()
    tree.write("jobs/1", "8")
    assert holders(node(GPU, GPU, job_mapping_dir=f"{tree.root}/jobs")) == [("1", "slurm:8", "user1", 1)]


def test_a_step_on_another_node_goes_by_its_own_gpus(tree, node):
    add_step(tree, 8, 70, step=0, JOB_GPUS=0, STEP_GPUS=1)
    assert holders(node(GPU, GPU)) == [("1", "slurm:8", "user1", 1)]


def test_the_prologs_note_wins_over_variables_that_a_job_has_inherited(tree, node):
    add_step(tree, 8, 70, JOB_GPUS=0, ARRAY_JOB_ID=5, ARRAY_TASK_ID=3)
    tree.write("rootfs/run/gpuwhy-slurm/8", "SLURM_JOB_UID=1001\nSLURM_JOB_GPUS=1\nSLURM_ARRAY_JOB_ID=\n")
    assert holders(node(GPU, GPU)) == [("1", "slurm:8", "user2", 1)]


@pytest.mark.parametrize(("numbering", "gpu"), [("device", "1"), ("index", "0")])
def test_slurms_numbers_mean_device_files_unless_the_config_says_otherwise(tree, node, numbering, gpu):
    add_step(tree, 8, 70, JOB_GPUS=0)
    host = node(GPU | {"minor": 1}, GPU | {"minor": 0}, slurm_numbering=numbering)
    assert holders(host) == [(gpu, "slurm:8", "user1", 1)]


@pytest.mark.parametrize(
    ("gres", "gpu"), [("AutoDetect=nvml", "0"), ("# AutoDetect=nvml\nName=gpu File=/dev/nvidia0", "1")]
)
def test_gpus_that_slurm_detects_are_numbered_by_their_place_on_the_bus(tree, node, gres, gpu):
    add_step(tree, 8, 70, JOB_GPUS=0)
    tree.write("rootfs/etc/slurm/gres.conf", gres)
    assert holders(node(GPU | {"minor": 1}, GPU | {"minor": 0})) == [(gpu, "slurm:8", "user1", 1)]


def test_a_job_that_runs_on_another_gpu_than_its_number_says_holds_only_that_one(tree, node):
    add_step(tree, 8, 70, JOB_GPUS=0)
    assert holders(node(GPU, GPU | {"pids": 70})) == [("1", "slurm:8", "user1", 1)]


def test_a_stale_mapping_file_yields_to_what_runs_and_to_a_job_that_lives(tree, node):
    add_step(tree, 8, 70)
    add_step(tree, 9, 71)
    add_process(tree, 72, uid=1001)
    tree.write_all({"jobs/0": "3", "jobs/1": "3\n9", "jobs/2": "3"})
    host = node(GPU | {"pids": 70}, GPU, GPU | {"pids": 72}, job_mapping_dir=f"{tree.root}/jobs")
    assert holders(host) == [
        ("0", "slurm:8", "user1", 1),
        ("1", "slurm:9", "user1", 1),
        ("2", "user:user2", "user2", 1),
    ]
    assert host.read().select("gpu_workload_info", hpc_job=3) == []


@pytest.mark.parametrize(
    ("stray", "name"), [({}, "slurm:8"), ({"uid": 1001}, "user:user2"), ({"started": 5}, "user:user1")]
)
def test_a_process_outside_the_cgroups_joins_the_gpus_job_only_if_that_may_have_started_it(tree, node, stray, name):
    tree.write("rootfs/run/gpuwhy-slurm/8", "SLURM_JOB_UID=1000\nSLURM_JOB_GPUS=0")
    add_process(
        tree, 70, **{"started": int(time.clock_gettime(time.CLOCK_BOOTTIME) * os.sysconf("SC_CLK_TCK"))} | stray
    )
    assert [each[1] for each in holders(node(GPU | {"pids": 70}))] == [name]


def test_without_user_names_no_reading_holds_one(tree, node):
    add_step(tree, 8, 70, JOB_GPUS=0)
    host = node(GPU, user_names=False)
    assert holders(host) == [("0", "slurm:8", "", 1)]
    assert not any(word in repr(host.readings) for word in ("user1", "secret"))


@pytest.mark.parametrize(("user_names", "expected"), [(True, ("a b", "nlp")), (False, ("", ""))])
def test_a_job_has_its_name_and_account(tree, user_names, expected):
    add_step(tree, 8, 70, JOB_GPUS=0, JOB_NAME="a b", JOB_ACCOUNT="nlp")
    tree.write("rootfs/run/gpuwhy-slurm/9", "SLURM_JOB_UID=1001\nSLURM_JOB_NAME=a b\nSLURM_JOB_ACCOUNT=nlp\n")
    jobs = SlurmReader().read(reader_of(tree.root), user_names).jobs
    assert [(each.name, each.account) for each in jobs] == [expected] * 2
