import pytest

from gpuwhy.model.workload import Owner, Workload
from gpuwhy.signals.identity import JobKey, job_keys, shares, uses


def keys(**names):
    return job_keys(Workload(gpu=0, uuid="GPU-made-up", **names))


def pod(name):
    (key,) = keys(user="root", workload_namespace="ml", workload_pod=name)
    return key


@pytest.mark.parametrize(
    "name",
    [
        *("llama-master-0", "llama-worker-12", "llama-launcher", "llama-3", "llama-0-1-x7k2p"),
        *("llama-7d4b9c8f6d-x7k2p", "llama-head", "llama-worker1"),
    ],
)
def test_the_pods_of_one_job_share_a_key(name):
    assert pod(name) == JobKey("pod:ml/llama")


@pytest.mark.parametrize(
    "name", ["llama", "llama-70b", "llama-train", "worker", "gpt-2-small", "gpt-2-large", "llama-head-tuned"]
)
def test_other_words_stay_in_the_name(name):
    assert pod(name).workload == f"pod:ml/{name}"


def test_one_users_processes_are_one_job_only_if_they_were_launched_together():
    assert keys(user="a", pids=(1,)) != keys(user="a", pids=(2,))
    assert keys(user="a", pids=(1,), launches=("ranks 5",)) == keys(user="a", pids=(2,), launches=("ranks 5",))
    assert keys(user="a", launches=("ranks 5",)) != keys(user="b", launches=("ranks 5",))


def test_a_pod_does_not_use_the_allocation_of_its_sibling():
    first, second = (Owner(workload_namespace="ml", workload_pod=f"llama-{rank}") for rank in (0, 1))
    assert (uses(first, first), uses(first, second)) == (True, False)


def test_a_gpu_is_split_between_jobs_and_not_between_their_users():
    found = keys(user="a", hpc_job="7") | keys(user="root", hpc_job="7") | keys(user="b")
    assert shares(found) == {"slurm:7": 0.5, "user:b": 0.5}
