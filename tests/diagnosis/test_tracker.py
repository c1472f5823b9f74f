from itertools import groupby

from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.config import Config
from gpuwhy.diagnosis import tracker
from gpuwhy.diagnosis.finding import Finding, Verdict
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import Facts
from tests.support.scenes import gpu_at
from tests.support.stepped import window_of

FED = (1, Finding(cause=Cause.NONE))
READING = (0.4, Finding(cause=Cause.STORAGE_READ))
DECODING = (0.4, Finding(cause=Cause.CPU_LOADER))
HANGING = (1, Finding(cause=Cause.HANG, evidence=("x",), wasted_ratio=1, settle_seconds=120))


def follow(seconds):
    """From each second's busy share and raw finding, with a window of 30 s: the causes shown, and the ledger."""
    tracked, shown, busy_seconds = None, [], 0
    for second, (busy, finding) in enumerate(seconds):
        busy_seconds += busy
        (facts,) = Facts(window_of([(second, gpu_at(second, busy_seconds))]), Config()).gpus
        tracked = tracker.follow(
            tracked, facts, Verdict(gpu=facts.gpu, busy_ratio=busy, pipeline=None, finding=finding)
        )
        shown.append(tracked.verdict.finding.cause)
    return [(cause, len(list(run))) for cause, run in groupby(shown)], tracked.ledger.by_cause


def test_the_first_verdict_comes_at_once_and_a_change_after_8_seconds():
    shown, lost = follow([FED] * 10 + [READING] * 20)
    assert shown == [("none", 18), ("storage_read", 12)]
    assert lost == {"storage_read": approx(12)}, "the time before the change was believed goes to its cause"


def test_a_bursty_job_does_not_flap():
    assert follow(([FED] * 5 + [READING] * 5) * 10)[0] == [("none", 100)]
    assert follow(([READING] * 4 + [DECODING] * 4) * 10)[0] == [("storage_read", 80)]


def test_two_causes_that_take_turns_still_end_a_healthy_verdict():
    shown, _ = follow([FED] * 10 + [READING, DECODING, READING] * 20)
    assert [cause for cause, _ in shown] == ["none", "storage_read"]


def test_a_hang_needs_two_minutes():
    assert follow([FED] * 10 + [HANGING] * 130)[0] == [("none", 18), ("unknown", 112), ("hang", 10)]
    assert "hang" not in dict(follow(([FED] * 10 + [HANGING] * 100) * 3)[0])


@given(st.lists(st.sampled_from([FED, READING, DECODING, HANGING, (0, READING[1])]), min_size=1, max_size=60))
def test_lost_time_never_passes_wall_time(seconds):
    assert sum(follow(seconds)[1].values()) <= len(seconds) - 1 + 1e-9
