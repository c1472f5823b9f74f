from dataclasses import replace

import pytest

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.mig import MigInstance
from gpuwhy.model.workload import GpuProcess, Owner, Placement, Workload
from gpuwhy.signals.holders import holders, workload_shares
from gpuwhy.signals.identity import JobId, job_id, uses

GPU = Gpu(gpu=0, uuid="GPU-made-up")


def on_the_gpu(*pids, **names):
    return Workload(gpu=0, uuid=GPU.uuid, pids=pids, **names)


def pod(name):
    return job_id(on_the_gpu(1, user="root", workload_namespace="ml", workload_pod=name), None)


@pytest.mark.parametrize(
    "name",
    [
        *("llama-master-0", "llama-worker-12", "llama-launcher", "llama-3", "llama-0-1-x7k2p"),
        *("llama-7d4b9c8f6d-x7k2p", "llama-head", "llama-worker1", "llama-1041-x7k2p"),
        *("llama-node-0-12-x7k2p", "llama-launcher-0-0-x7k2p", "llama-workers-1-0-x7k2p", "llama-driver-0-0-x7k2p"),
        *("llama-0", "llama-0-3", "llama-mpimaster-0", "llama-mpiworker-7"),
        *("llama-head-x7k2p", "llama-workergroup-worker-x7k2p", "llama-gpu-group-worker-x7k2p"),
        "llama-worker-small-group-x7k2p",
    ],
)
def test_the_pods_of_one_job_share_an_id(name):
    assert pod(name) == JobId("pod:ml/llama")


@pytest.mark.parametrize(
    "name",
    [
        *("llama", "llama-70b", "llama-train", "worker", "gpt-2-small", "gpt-2-large", "llama-head-tuned"),
        *("exp-1041", "exp-2207", "exp-007", "run-20261231", "nightly-29123456-x7k2p"),
    ],
)
def test_other_words_stay_in_the_name(name):
    assert pod(name).owner == f"pod:ml/{name}"


def test_one_users_processes_are_one_job_only_if_they_were_launched_together():
    a, b = on_the_gpu(1, 2, user="a"), on_the_gpu(3, user="b")

    def of(workload, pid, launch=""):
        return job_id(workload, GpuProcess(pid=pid, launch=launch))

    assert of(a, 1) == of(replace(a, gpu=1, uuid="another"), 1) != of(a, 2)
    assert of(a, 1, "ranks 5") == of(a, 2, "ranks 5") != of(b, 3, "ranks 5")


def test_a_launch_across_nodes_has_one_name_on_all_of_them():
    def name(pid, user="a", launch="ranks 5", spans_nodes=True, **names):
        process = GpuProcess(pid=pid, launch=launch, placement=Placement(spans_nodes=spans_nodes))
        (holder,) = holders(GPU, [pid], {pid: on_the_gpu(pid, user=user, members=(process,), **names)}, [], {})
        return holder.id, holder.workload

    assert name(1) == name(2) == name(3, workload_container="on_another_node") == (f"launch:{name(1)[0][-8:]}",) * 2
    assert len({name(1), name(1, user="b"), name(1, launch="ranks 6")}) == 3
    assert name(1, spans_nodes=False) == name(1, launch="launcher 50") == ("pid-1", "user:a")
    assert name(1, hpc_job="7") == ("7", "slurm:7")


def test_a_pod_does_not_use_the_allocation_of_its_sibling():
    first, second = (Owner(workload_namespace="ml", workload_pod=f"llama-{rank}") for rank in (0, 1))
    assert (uses(first, first), uses(first, second)) == (True, False)


def test_a_gpu_is_split_between_jobs_and_not_between_their_users():
    found = [on_the_gpu(1, user="a", hpc_job="7"), on_the_gpu(2, user="root", hpc_job="7"), on_the_gpu(3, user="b")]
    assert workload_shares(GPU, found, {}) == {"slurm:7": 0.5, "user:b": 0.5}


def test_the_drivers_figures_split_a_gpu_if_it_has_them_for_every_process():
    found = [on_the_gpu(1, hpc_job="7"), on_the_gpu(2, hpc_job="7"), on_the_gpu(3, user="b")]
    assert workload_shares(GPU, found, {1: 0.25, 2: 0.125, 3: 0.125}) == {"slurm:7": 0.75, "user:b": 0.25}
    for figures in ({1: 0.3, 3: 0.1}, {1: 0, 2: 0, 3: 0}):
        assert workload_shares(GPU, found, figures) == {"slurm:7": 0.5, "user:b": 0.5}


def test_what_runs_wins_over_what_is_only_allocated():
    assert workload_shares(GPU, [on_the_gpu(hpc_job="6"), on_the_gpu(1, hpc_job="7")], {}) == {"slurm:7": 1}
    assert workload_shares(GPU, [on_the_gpu(hpc_job="6")], {}) == {"slurm:6": 1}


def test_under_mig_a_job_has_its_instances_share():
    sizes = {(1,): 48, (2,): 16, (): 64}
    instances = (
        MigInstance(gpu_instance=sms, profile="", pids=pids, multiprocessors=sms) for pids, sms in sizes.items()
    )
    gpu = replace(GPU, mig_enabled=True, mig_instances=tuple(instances))
    found = [on_the_gpu(1, user="a"), on_the_gpu(2, user="b")]
    assert workload_shares(gpu, found, {}) == {"user:a": 0.375, "user:b": 0.125}
