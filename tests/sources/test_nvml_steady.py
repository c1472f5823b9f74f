"""The slow calls are left out on a GPU whose load is steady. Its totals stay exact, and its faults show as soon."""

from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.sources.nvml.estimated_counters import EstimatedCounters
from gpuwhy.sources.nvml.utilization import Utilization
from tests.nvml_double import A100, H100

FED, IDLE = {"utilization": 97}, {"utilization": 0}


class Calls(SimpleNamespace):
    def plausible(self, _, value, *__):
        return value


@given(st.lists(st.tuples(st.integers(0, 100), st.booleans()), min_size=5, max_size=40))
def test_the_busy_total_is_exact_whichever_readings_are_skipped(intervals):
    ring = [(200_000, 50)]
    shares = Utilization(Calls(samples=lambda *_: ring), None, "busy", 0)
    shares.read(0, 50)
    given_out, intervals = 0, [*intervals, *[(50, False)] * 2 * len(intervals)]
    for percent, is_skipped in intervals:
        ring += [(ring[-1][0] + 200_000 * step, percent) for step in range(1, 11)]
        share = shares.skip(2) if is_skipped else shares.read(2, percent)
        assert 0 <= share <= 1
        given_out += share
    assert given_out == approx(sum(percent for percent, _ in intervals) / 100)


@pytest.mark.parametrize("estimate", [None, 450, 550])
def test_a_carried_counter_never_falls_and_its_errors_do_not_add_up(estimate):
    carried, totals = EstimatedCounters(), []
    for second in range(0, 600, 2):
        if second % 30 and second > 2:
            carried.skip(2, estimate and {"joules": estimate})
        else:
            carried.read({"joules": 500 * second}, 2)
        totals.append(carried.totals["joules"])
        assert totals[-1] == approx(500 * second, abs=30 * abs((estimate or 500) - 500))
    assert totals == sorted(totals)
    carried.read({"joules": 7}, 2)
    assert carried.totals == {"joules": 7}


def shows_at_once(stepped_gpus, gpu, change):
    double, host = stepped_gpus(gpu)
    host.read(3, pause=0.25)
    double.set(0, field_82=99, **change)
    return host.read(1, pause=0.25).get("gpu_temperature_celsius", sensor="memory") == 99


@pytest.mark.parametrize("load", [FED, IDLE, {"utilization": 40}], ids=["fed", "idle", "waiting"])
def test_a_steady_gpu_is_not_asked_for_its_fields_each_time(stepped_gpus, load):
    assert not shows_at_once(stepped_gpus, H100 | load, {"throttle_reasons": 0})


def test_a_fed_gpus_memory_activity_needs_no_ring(stepped_gpus):
    double, host = stepped_gpus(H100 | FED | {"memory_utilization": 20})
    host.read(3, pause=0.25)
    double.set(0, memory_utilization=60)
    host.read(2, pause=0.25)
    before, after = (reading.gpus[0] for _, reading in host.readings[-2:])
    active, observed = (
        getattr(after, name)["memory"] - getattr(before, name)["memory"]
        for name in ("active_seconds_total", "observed_seconds_total")
    )
    assert active / observed == approx(0.6)


def test_a_waiting_gpu_that_also_copies_is_asked_each_time(stepped_gpus):
    assert shows_at_once(stepped_gpus, H100 | {"utilization": 62, "gpm_1": 44}, {})


def test_a_copy_on_an_idle_gpu_shows_at_once(stepped_gpus):
    assert shows_at_once(stepped_gpus, H100 | IDLE, {"utilization": 99, "gpm_1": 0})


@pytest.mark.parametrize(
    ("gpu", "change"),
    [
        (H100, {"utilization": 60}),
        (H100, {"throttle_reasons": 0x20}),
        (H100, {"pids": 7}),
        (H100, {"gpm": "!4"}),
        (A100, {}),
    ],
    ids=["it begins to wait", "it is slowed", "another job", "GPM fails", "no GPM"],
)
def test_any_other_gpu_is(stepped_gpus, gpu, change):
    assert shows_at_once(stepped_gpus, gpu | FED, change)
