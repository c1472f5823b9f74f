"""Real jobs on a real H200, as `diagnose` and `serve` would have judged them."""

import pytest

from tests.gpu_runs import LOADS, LOADS_RECORDING, RUNS
from tests.support.replays import USERS, diagnosed, served


@pytest.mark.parametrize("user", USERS)
@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_the_right_cause_and_no_wrong_pattern(run, user):
    """Without privileges the cause may be unknown, and so it may in the exporter's first seconds."""
    (whole,) = diagnosed(run.recording(user), 600)
    live = [gpu for (gpu,) in served(run.recording(user), 30)]
    assert whole["cause"] in ((run.cause,) if user == "root" else (run.cause, "unknown"))
    if run.name == "resnet":  # it is fed for the first half of its recording, and the exporter is slow to change
        assert (live[5]["cause"], live[5]["busy_ratio"] >= 0.9) == ("none", True)
        live = [gpu for gpu in live if gpu["cause"] != "none"]
    else:
        assert live[-1]["cause"] == whole["cause"]
    for gpu in (whole, *live):
        assert gpu["cause"] in (run.cause, "unknown")
        assert gpu["pattern"] in (*run.patterns, None)


def test_the_patterns_that_need_no_stacks_are_found():
    missed = [run.name for run in RUNS.values() if run.patterns and not diagnosed(run.recording(), 600)[0]["pattern"]]
    assert missed == ["resnet-gc", "gpt2-norms", "gpt2-cpu-metric"]


@pytest.mark.parametrize(
    ("name", "count"), [("resnet-gc", 12), ("resnet-object-store", 12), ("resnet-0-workers", 0), ("jax", 0)]
)
def test_only_loader_workers_count_as_workers(name, count):
    assert diagnosed(RUNS[name].recording(), 600)[0]["job"]["workers"] == count


def test_a_checkpoints_waits_are_writes():
    assert set(diagnosed(RUNS["gpt2-checkpoint"].recording(), 600)[0]["job"]["time"]["main"]) == {
        "computing",
        "writing",
    }


@pytest.mark.parametrize(
    ("load", "cause", "pattern"),
    [
        ("idle", "no_work", None),
        ("bf16", "none", "at_power_cap"),
        ("fp8", "none", "at_power_cap"),
        ("fp32", "no_tensor_cores", None),
        ("memory_bound", "vram_bandwidth", None),
        ("starved", "application", "sleep"),
        ("copy_to_gpu", "pcie", "serial_copies"),
        ("train_healthy", "none", "at_power_cap"),
        ("train_slow_loader", "cpu_loader", "few_workers"),
        ("train_slow_main", "cpu_main", None),
        ("transformer", "none", "at_power_cap"),
    ],
)
def test_the_loads_of_the_hardware_checks(load, cause, pattern):
    (gpu,) = diagnosed(LOADS_RECORDING, 5, at=LOADS[load])
    assert (gpu["cause"], gpu["pattern"]) == (cause, pattern)
