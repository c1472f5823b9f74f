"""`compare` on runs that train, evaluate and save in cycles."""

import pytest
from pytest import approx

from gpuwhy.cli.comparison_text import as_text
from gpuwhy.model.account import Account
from gpuwhy.tuning.compare.changes import compare
from gpuwhy.tuning.compare.summary import summarize


@pytest.fixture
def run(new_story):
    def stopped_after(seconds, eval_steps, step_seconds=0.1):
        story = new_story()
        story.probe.note(eval_steps=eval_steps)
        number = 0
        while story.now < seconds:
            story.steps(1, step_seconds)
            if (number := number + 1) % eval_steps == 0:
                story.pause("evaluating", 8)
        return summarize(story.account("signal"), "", is_report=True)

    return stopped_after


def test_a_rarer_evaluation_is_better_by_what_a_whole_cycle_gains(run):
    found = compare(run(60, 40), run(60, 400))
    rates = found["measures"]["steps_per_second"]
    assert (found["result"], rates["before"], rates["after"]) == ("better", approx(40 / 12), approx(400 / 48))
    assert found["differences"] == {"eval_steps": {"before": "40", "after": "400"}}


def test_the_same_job_is_the_same_wherever_in_its_cycle_it_is_stopped(run):
    assert compare(run(47, 100), run(65, 100))["result"] == "noise"


def test_faster_steps_show_between_the_evaluations(run):
    assert compare(run(60, 100), run(60, 100, 0.075))["result"] == "better"


def test_a_repair_that_ends_the_job_within_seconds_is_confirmed_only_if_it_is_large(run):
    before = run(60, 10**6, 0.2)
    assert [compare(before, run(9, 10**6, each))["result"] for each in (0.04, 0.17, 0.2)] == [
        "better",
        *["unknown"] * 2,
    ]


def test_a_run_without_a_gpu_is_not_told_to_last_longer():
    without = summarize(Account(id="1", workload="user:ann", started=0, last_seen=25), "", is_report=True)
    found = compare(without, without)
    assert (found["result"], found["seconds_needed"]) == ("unknown", None)
    assert "Warning: The job in BEFORE held no GPU" in as_text(found)


def test_a_run_that_is_stopped_before_its_first_evaluation_is_too_short(run):
    found = compare(run(40, 300), run(28, 300))
    assert (found["result"], found["seconds_needed"] >= 3 * 38) == ("unknown", True)
    assert "Let each run for" in as_text(found)
    assert "No change" not in as_text(found)
