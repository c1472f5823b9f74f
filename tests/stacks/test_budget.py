"""Whose turn it is, on a clock that the test sets, with made-up bursts."""

from collections import Counter
from types import SimpleNamespace

import pytest

from gpuwhy.model.stacks import Burst, Frame, StackFailure, StackTarget, ThreadStacks
from gpuwhy.sampling import stack_watcher
from gpuwhy.sampling.stack_watcher import StackWatcher
from tests.support.made_up_hardware import add_process
from tests.support.stepped import reader_of

# The CPU seconds of one sample, as measured for a job with this many Python threads.
SAMPLE_COSTS = {2: 0.0006, 50: 0.0045, 200: 0.018}


@pytest.fixture
def bursts_in(monkeypatch, tmp_path):
    """Gives the start, pid, rate and cost of each burst."""

    def run(seconds, pids, threads=2, troubled=(), urgent=lambda now: (), is_budgeted=True, is_host_full=False):
        clock, taken = SimpleNamespace(now=0), []
        monkeypatch.setattr(stack_watcher, "time", SimpleNamespace(monotonic=lambda: clock.now))
        monkeypatch.setattr(stack_watcher, "numbered_entries", lambda _: range(threads))
        watcher = StackWatcher(30, is_budgeted)

        def start(target, rate, procfs):
            own = (ThreadStacks(stacks=((5 * rate, (0,)),), order=(0,) * 5 * rate),)
            trouble, frames = StackFailure.DENIED if target.pid in troubled else None, (Frame(file="", function=""),)
            burst = Burst(job=target.pid, pid=target.pid, seconds=5, trouble=trouble, frames=frames, threads=own)
            cost = 3 if trouble else 0.05 + 5 * rate * SAMPLE_COSTS[threads]
            taken.append(SimpleNamespace(at=clock.now, pid=target.pid, rate=rate, cost=cost))
            watcher.finish(target, [burst], cost)

        monkeypatch.setattr(watcher, "start", start)
        for clock.now in range(0, seconds, 5):
            watcher.ask((StackTarget(pid=pid, is_urgent=pid in urgent(clock.now)) for pid in pids), is_host_full)
            watcher.read(reader_of(tmp_path))
        return taken

    return run


@pytest.mark.parametrize("threads", SAMPLE_COSTS)
def test_eight_jobs_are_all_sampled_at_once_and_then_share_the_budget_evenly(bursts_in, threads):
    taken = bursts_in(3600, range(8), threads)
    assert {each.pid for each in taken if each.at < 10} == set(range(8))
    assert 0.003 < sum(each.cost for each in taken) / 3600 < 0.005
    assert sum(each.cost for each in taken if each.at < 360) / 360 < 0.01
    counts = Counter(each.pid for each in taken).values()
    assert max(counts) - min(counts) <= 1


def test_a_job_that_begins_to_wait_is_sampled_without_a_break_for_a_minute(bursts_in):
    assert [each.at for each in bursts_in(60, [1])] == list(range(0, 60, 5))


def test_a_stall_of_a_new_kind_is_sampled_at_once_although_the_budget_is_spent(bursts_in):
    for start in range(1000, 1030, 5):
        taken = bursts_in(1100, range(8), urgent=lambda now, start=start: [3] * (now == start))
        assert (start, 3) in [(each.at, each.pid) for each in taken]


def test_a_sampler_that_runs_wild_rests_and_takes_no_other_jobs_turn(bursts_in):
    counts = Counter(each.pid for each in bursts_in(600, [1, 2], troubled=[1]))
    assert (counts[1], counts[2] >= len(bursts_in(600, [2])) - 2) == (1, True)


def test_a_short_look_samples_without_rest_and_faster_if_a_core_is_free(bursts_in):
    for is_host_full, rate in ((False, 30), (True, 10)):
        taken = bursts_in(600, [1], is_budgeted=False, is_host_full=is_host_full)
        assert [each.rate for each in taken] == [rate] * 120


def test_nothing_is_sampled_unless_a_verdict_asks(bursts_in):
    assert not bursts_in(600, [])


def test_the_workers_of_this_epoch_stand_for_those_that_have_ended(tree):
    for pid, name in ((70, "python"), (81, "wandb"), (82, "pt_data_worker")):
        add_process(tree, pid, name=name)
        tree.write(f"proc/{pid}/comm", name)
    tree.write("proc/70/task/70/children", "81 82")
    chosen = [
        stack_watcher._a_living_worker(StackTarget(pid=70, workers=it), f"{tree.root}/proc")
        for it in ((), (71,), (71, 81))
    ]
    assert chosen == [[], [82], [81]]
