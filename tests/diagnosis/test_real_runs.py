"""Real jobs on a real H200, as `diagnose` and `serve` would have judged them."""

import math

import pytest

from gpuwhy.cli.terminal import render
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from tests.gpu_runs import LOADS, LOADS_RECORDING, RUNS
from tests.gpu_runs.stacks import with_stacks
from tests.support.replays import USERS, diagnosed, served, window_at
from tests.support.scenes import json_of, scene
from tests.support.tools import ROOT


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


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_with_stacks_the_right_pattern_and_the_planted_function_first(run):
    (gpu,) = json_of(with_stacks(run))
    assert (gpu["cause"], gpu["pattern"]) in {(run.cause, each) for each in run.patterns or [None]}
    assert [each["function"] for each in gpu["code"][:1]] == run.function.split()
    # A loader that waits for its data also decodes it, which is the next limit.
    assert {each["cause"] for each in gpu["findings"][1:]} <= ({"cpu_loader"} if run.kind == "vision" else set())
    assert "py-spy" not in gpu["action"]
    assert "DataLoader" not in gpu["action"] or run.kind == "vision"


@pytest.mark.parametrize("run", [run for run in RUNS.values() if run.twin], ids=lambda run: run.name)
def test_the_twin_without_the_fault_comes_near_the_limit_and_never_passes_it(run):
    limit = json_of(with_stacks(run))[0]["speedup_limit"]
    if run.name in ("gpt2-fp32", "gpt2-shared-gpu", "resnet-empty-cache"):  # their fixes shorten the busy time too
        assert limit is None
    else:
        assert 0.6 * limit < RUNS[run.twin].steps_per_second / run.steps_per_second <= limit


@pytest.mark.parametrize("run", RUNS.values(), ids=RUNS)
def test_the_shares_of_the_peak_sum_to_one_and_end_at_the_mfu_estimate(run):
    facts = Facts(window_at(run.recording(), 600, math.inf), Config())
    (gpu,) = json_of(facts.window)
    assert list(gpu["peak"]) == ["idle", "empty_sms", "other_work", "clock", "tensor"]
    assert (sum(gpu["peak"].values()), min(gpu["peak"].values()) >= 0) == (pytest.approx(1), True)
    assert gpu["peak"]["idle"] == pytest.approx(1 - gpu["busy_ratio"], abs=2e-4)
    assert gpu["peak"]["tensor"] == pytest.approx(facts.gpus[0].activity.mfu(facts.gpus[0].mfu_clock_hertz), abs=2e-3)


@pytest.mark.parametrize(
    ("name", "step"),
    [("gpt2", "fuse kernels"), ("gpt2-fp32", "mixed precision"), ("cifar", "waits for"), ("light-server", "requests")],
)
def test_the_step_for_the_largest_share_of_the_peak(name, step):
    assert step in diagnosed(RUNS[name].recording(), 600)[0]["peak_action"]


def test_a_gpu_that_mostly_does_tensor_math_needs_no_step_and_one_without_counters_has_no_peak():
    assert diagnosed(RUNS["jax"].recording(), 600)[0]["peak_action"] is None
    assert json_of(scene(0.95, []))[0]["peak"] is None


def test_the_readme_shows_a_real_verdict():
    report = render({"gpus": json_of(with_stacks(RUNS["resnet-gc"])), "jobs": [], "notes": []})
    assert "".join(f"    {line}\n" for line in report.splitlines()) in (ROOT / "README.md").read_text()


def test_the_patterns_that_need_no_stacks_are_found():
    missed = [run.name for run in RUNS.values() if run.patterns and not diagnosed(run.recording(), 600)[0]["pattern"]]
    assert set(missed) <= {"resnet-gc", "gpt2-norms", "gpt2-cpu-metric"}


@pytest.mark.parametrize(
    ("name", "count"), [("resnet-gc", 12), ("resnet-object-store", 12), ("resnet-0-workers", 0), ("jax", 0)]
)
def test_only_loader_workers_count_as_workers(name, count):
    assert diagnosed(RUNS[name].recording(), 600)[0]["job"]["workers"] == count


def test_a_checkpoint_is_found_without_privileges():
    assert diagnosed(RUNS["gpt2-checkpoint"].recording("unprivileged"), 600)[0]["pattern"] == "checkpoint"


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
