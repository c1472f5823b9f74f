import pytest

from gpuwhy.model.workload import Owner
from gpuwhy.signals.ownership import shares, workload_name


@pytest.mark.parametrize(
    "pod",
    ["llama-master-0", "llama-worker-12", "llama-launcher", "llama-3", "llama-0-1-x7k2p", "llama-7d4b9c8f6d-x7k2p"],
)
def test_the_pods_of_one_job_share_a_name(pod):
    assert workload_name(Owner(user="root", workload_namespace="ml", workload_pod=pod)) == "pod:ml/llama"


@pytest.mark.parametrize("pod", ["llama", "llama-70b", "llama-train", "worker"])
def test_other_words_stay_in_the_name(pod):
    assert workload_name(Owner(workload_namespace="ml", workload_pod=pod)) == f"pod:ml/{pod}"


def test_a_gpu_is_split_between_jobs_and_not_between_their_users():
    owners = [Owner(user="a", hpc_job="7"), Owner(user="root", hpc_job="7"), Owner(user="b")]
    assert shares(owners) == {"slurm:7": 0.5, "user:b": 0.5}
