"""Verdicts and lost time over minutes: start-up, recovery, steadiness, hangs and changes of job."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from tests.diagnosis.stories import DECODES, EMPTY, FED, GIB, PREPARES, READS, SAVES, SPINS, STORIES, Part, Story
from tests.gpu_runs import LOADS_RECORDING
from tests.support.made_up_readings import io, power
from tests.support.replays import moments, served
from tests.support.scenes import PID, finding_of, scene, thread


def lost(story):
    return story.told()[1].ledger.by_cause


@pytest.mark.parametrize("name", [name for name, story in STORIES.items() if story.causes])
def test_the_causes_that_a_story_is_shown(name):
    assert STORIES[name].shown() == STORIES[name].causes


@pytest.mark.parametrize(
    "before", [(EMPTY * 6,), (EMPTY * 6, PREPARES * 20), (READS * 40,), (FED * 40, SAVES * 20), (SPINS * 130,)]
)
def test_a_job_that_has_worked_well_for_10_seconds_has_no_cause_whatever_came_before(before):
    verdict = Story((*before, FED * 10)).told()[1].verdict
    assert (verdict.finding.cause, verdict.busy_ratio) == ("none", approx(0.96))


def test_work_from_before_its_process_was_listed_counts_too():
    verdict = Story((EMPTY * 30, replace(FED, pid=None) * 6, FED * 4)).told()[1].verdict
    assert (verdict.finding.cause, verdict.busy_ratio) == ("none", approx(0.96))


def test_a_long_look_at_a_job_that_stalls_in_a_rhythm_keeps_their_cause():
    assert finding_of(STORIES["saves_in_a_rhythm"].windows[-1]).cause == "storage_write"


def test_start_up_is_booked_under_its_own_name_and_the_first_steps_under_their_cause():
    assert lost(STORIES["starts_and_works"]) == {"idle": approx(6, abs=1), "starting": approx(20, abs=1)}
    starved = lost(STORIES["starved_from_its_first_step"])
    assert (starved["starting"], starved["cpu_loader"]) == approx((10, 0.6 * 30), abs=1.1)


def test_the_real_start_of_the_hardware_checks_is_blamed_on_nothing():
    causes = [gpu["cause"] for (gpu,) in served(LOADS_RECORDING, 30)][:40]
    assert (set(causes), causes[25:]) == ({"idle", "unknown", "starting", "no_work", "none"}, ["none"] * 15)


def test_a_gap_in_the_process_list_is_no_new_job():
    def listed(second):
        return not 20 <= second < 26

    gaps = {"pids": lambda at: (PID,) * listed(at), "processes": lambda at: 1 if listed(at) else None}
    assert "starting" not in Story((READS * 60,), gpu=gaps).shown()


def test_a_change_is_shown_after_8_seconds_and_booked_from_its_start():
    story = Story((FED * 30, READS * 40))
    assert story.told()[0][-1] == ("storage_read", 42)
    assert lost(story) == {"storage_read": approx(0.6 * 40)}


def test_a_verdict_that_is_held_keeps_its_own_busy_share():
    verdict = Story((FED * 30, SAVES * 8)).told()[1].verdict
    assert (verdict.finding.cause, verdict.busy_ratio) == ("none", verdict.finding.evidence[0].share)


def test_a_hang_is_named_after_two_minutes_and_booked_whole():
    assert STORIES["hangs"].told()[0][-1] == ("hang", 160)
    assert lost(STORIES["hangs"]) == {"hang": approx(180)}


def test_a_barrier_that_ends_costs_no_cause_its_time():
    assert sum(lost(STORIES["stands_at_a_barrier"]).values()) < 1


def test_heat_is_booked_only_the_clock_that_it_takes():
    assert lost(STORIES["a_hot_light_server"]) == {"thermal": approx(100 * 0.1 * (1 - 1500 / 1830))}
    assert STORIES["a_hot_light_server"].told()[1].verdict.lost_ratio == approx(0.018, abs=0.001)


def test_heat_and_a_wait_are_each_booked_their_own_time():
    story = Story((replace(READS, busy=0.8) * 100,), gpu=power(915, 300, sw_thermal=1))
    assert (story.shown(), lost(story)) == ("thermal", {"thermal": approx(40), "storage_read": approx(20)})


def test_two_causes_in_one_thread_share_the_gap():
    both = thread(PID, running=0.6, read=1, details=io(read=GIB))
    assert lost(Story((Part(0.2, (both,)) * 100,))) == {"storage_read": approx(40), "cpu_main": approx(40)}


def test_what_the_evidence_leaves_open_is_not_booked_to_the_cause_and_lowers_the_confidence():
    partly = thread(PID, running=0.2, read=0.5, hidden=0.5, details=io(read=GIB))
    assert lost(Story((Part(0.2, (partly,)) * 100,))) == {"storage_read": approx(40), "unknown": approx(40)}
    assert finding_of(scene(0.2, [partly])).confidence == "medium"


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from([EMPTY, PREPARES, FED, READS, DECODES, SAVES, SPINS]), st.integers(2, 15)),
        min_size=1,
        max_size=6,
    )
)
def test_lost_time_never_falls_and_never_passes_wall_time(parts):
    before = {}
    for moment in moments(
        Story(tuple(part * seconds for part, seconds in parts)).windows, thresholds={"hang_after": "8s"}
    ):
        now = moment.tracked[0].ledger.by_cause
        assert sum(now.values()) <= moment.facts.host.now + 1e-9
        assert all(now[cause] >= seconds for cause, seconds in before.items())
        before = now
