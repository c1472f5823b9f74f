"""The diagnosis rests while nothing changes. That must cost no verdict any time, and no cause any seconds."""

import threading
from dataclasses import replace
from itertools import groupby

import pytest

from gpuwhy.runtime.monitor import Monitor
from gpuwhy.settings.config import Config
from tests.diagnosis.stories import DECODES, EMPTY, FED, READS, SAVES, STORIES, Part, Story

LONGER = {
    "starves_later": Story((FED * 70, READS * 40)),
    "slips_under_the_gate": Story((Part(0.915) * 70, replace(DECODES, busy=0.875) * 60)),
    "stalls_for_two_seconds": Story((FED * 70, SAVES * 2, FED * 50)),
    "is_repaired": Story((READS * 72, FED * 40)),
    "ends_while_starved": Story((READS * 72, EMPTY * 10)),
}
ALL = {name: each for name, each in (STORIES | LONGER).items() if each.window == 30 and name != "never_gets_going"}


def followed(story, attention=None):
    """Gives the snapshots that the monitor made, and whether the host's sources were awake after each window."""
    now, snapshots, awake = [], [], []
    monitor = Monitor(lambda: now[-1], Config, 2, attention)
    monitor.listeners["test"] = snapshots.append
    for window in story.windows:
        now.append(window)
        monitor.step()
        awake.append(attention and attention.is_set())
    monitor.catch_up()
    return snapshots, awake


def shown(snapshots):
    runs = groupby(snapshots, key=lambda each: each.tracked[0].verdict.finding.kind)
    return [(kind, next(run).facts.host.now) for kind, run in runs]


@pytest.mark.parametrize("name", ALL)
def test_each_cause_is_named_as_soon_and_loses_as_much(name):
    always, resting = followed(ALL[name])[0], followed(ALL[name], threading.Event())[0]
    assert shown(resting) == shown(always)
    assert resting[-1].tracked[0].ledger.by_cause == pytest.approx(always[-1].tracked[0].ledger.by_cause, abs=0.1)


def test_another_cause_at_the_same_load_is_named_within_a_quarter_of_a_window_more():
    story = Story((READS * 70, DECODES * 50))
    (*_, (cause, at)), (*_, (same, later)) = (shown(followed(story, it)[0]) for it in (None, threading.Event()))
    assert (cause[0], same[0]) == ("cpu_loader", "cpu_loader")
    assert at <= later <= at + 8


@pytest.mark.parametrize(("part", "every", "is_awake"), [(FED, 16, False), (EMPTY, 16, False), (READS, 8, True)])
def test_a_steady_gpu_is_judged_less_often(part, every, is_awake):
    snapshots, awake = followed(Story((part * 120,)), threading.Event())
    assert snapshots[-2].facts.host.now - snapshots[-3].facts.host.now == every
    assert (snapshots[-1].facts.host.now, awake[-1]) == (120, is_awake)


def test_the_hosts_sources_wake_with_the_first_reading_of_a_stall():
    assert followed(Story((FED * 70, READS * 2)), threading.Event())[1][-2:] == [False, True]
