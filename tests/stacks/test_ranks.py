"""Whose stacks are asked for, and where the ranks of a job stand. The GPUs and the stacks are made up."""

from dataclasses import replace

import pytest

from gpuwhy.diagnosis.code import stack_targets
from gpuwhy.diagnosis.procedure import verdicts
from gpuwhy.model.stacks import StackFailure
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from tests.diagnosis.cases import CASES, SPINS
from tests.diagnosis.test_across_gpus import with_gpus, workloads
from tests.gpu_runs import RUNS
from tests.support.made_up_readings import COMPUTES
from tests.support.made_up_stacks import BACKWARD, burst, line, with_bursts
from tests.support.replays import window_at
from tests.support.scenes import HEALTHY_INSIDE, PID, gpu_at, json_of, scene

REDUCES = line("dist.all_reduce(loss)", "torch/distributed/distributed_c10d.py:all_reduce")
BARRIER = line("dist.barrier()", "torch/distributed/distributed_c10d.py:barrier")


def four_ranks(first=None):
    """All only spin, unless the first one is given as a scene of its own."""

    def gpus(gpu, second):
        (spinning,) = gpu_at(second, second, SPINS).gpus
        return (gpu, *(replace(spinning, gpu=n, uuid=gpu.uuid + "-b" * n, pids=(PID + n,)) for n in (1, 2, 3)))

    options = first or {"busy": 1, "threads": [], "inside": SPINS}
    return with_gpus(scene(**options, seconds=130, beside=lambda _: [workloads(*"1111")]), gpus)


def standing(window, *stacks, at=130):
    return json_of(
        with_bursts(window, *((at, burst({each: 90}, PID + n, gpu_busy=1)) for n, each in enumerate(stacks)))
    )


def asked_for(window):
    gpus = Facts(window, Config()).gpus
    return list(stack_targets(list(zip(gpus, verdicts(gpus), strict=True))))


def test_in_a_hang_the_rank_that_stands_apart_is_shown():
    for gpu in standing(four_ranks(), REDUCES, REDUCES, BARRIER, REDUCES):
        assert (gpu["cause"], [each["source"] for each in gpu["code"]]) == ("hang", ["dist.barrier()"])
        assert gpu["evidence"][-2].startswith("the ranks on GPUs 0, 1, 3 are at train.py:")
        assert gpu["evidence"][-1].startswith("the rank on GPU 2 is at train.py:")
        assert "py-spy" not in gpu["action"]


@pytest.mark.parametrize("stacks", [[REDUCES] * 4, [REDUCES, REDUCES, BARRIER, BARRIER], [REDUCES, BARRIER]])
def test_no_line_is_blamed_unless_one_rank_is_the_odd_one(stacks):
    gpu, *_ = standing(four_ranks(), *stacks)
    assert (gpu["code"], sum(" at train.py:" in each for each in gpu["evidence"])) == ([], len(set(stacks)))


def test_stacks_from_before_the_hang_are_not_used():
    gpu, *_ = standing(four_ranks(), REDUCES, REDUCES, BARRIER, REDUCES, at=-20)
    assert (gpu["code"], gpu["blind_spots"]) == ([], ["the job's code: its stacks have not been sampled yet"])


def test_a_straggler_gets_the_line_of_the_rank_that_it_waits_for():
    slow = four_ranks({"busy": 0.5, "threads": [COMPUTES], "inside": HEALTHY_INSIDE | {"graphics": 0.5}})
    found = standing(slow, line("gc.collect()"), BACKWARD, BACKWARD, BACKWARD)
    assert [gpu["cause"] for gpu in found] == ["cpu_main", "straggler", "straggler", "straggler"]
    assert {gpu["code"][0]["source"] for gpu in found} == {"gc.collect()"}


def test_a_rank_that_goes_on_alone_is_sampled_although_its_gpu_is_fed():
    alone = four_ranks({"busy": 1, "threads": [], "inside": HEALTHY_INSIDE})
    assert [each.pid for each in asked_for(alone)] == [PID, PID + 1, PID + 2, PID + 3]
    first, second, *_ = standing(alone, line("evaluate(model)"), BARRIER, BARRIER, BARRIER)
    assert (first["code"], second["code"][0]["source"]) == ([], "evaluate(model)")


@pytest.mark.parametrize(
    ("name", "workers"),
    [
        *((each, None) for each in ("gpt2", "gpt2-fp32", "light-server", "resnet-quota", "resnet-hogs")),
        *(("resnet-gc", 0), ("pageable-copies", 0), ("resnet-2-workers", 2), ("resnet-io-limit", 12)),
    ],
)
def test_only_blamed_processes_are_asked_for(name, workers):
    found = asked_for(window_at(RUNS[name].recording(), 600, float("inf")))
    assert [len(each.workers) for each in found] == ([] if workers is None else [workers])


@pytest.mark.parametrize("trouble", StackFailure)
def test_any_trouble_leaves_the_verdict_without_stacks_and_adds_one_line(trouble):
    window = CASES["collects_garbage"].window
    (troubled,), (plain,) = (
        json_of(with_bursts(window, (10, burst({}, trouble=trouble)))),
        json_of(scene(0.5, [COMPUTES])),
    )
    assert troubled["blind_spots"].pop().startswith("the job's code: ")
    assert troubled == plain
