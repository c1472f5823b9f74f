"""Samples the threads of the jobs whose GPU waits, under a fixed CPU budget."""

import math
import random
import threading
import time
from collections.abc import Callable, Collection

from gpuwhy.model.job import Jobs
from gpuwhy.model.window import Window
from gpuwhy.signals.activity import Activity
from gpuwhy.signals.gpu_series import gpu_series
from gpuwhy.signals.series import Series
from gpuwhy.sources.job.family import Family
from gpuwhy.sources.job.tree import ProcessTree
from gpuwhy.sources.probe import Probe

# Of one core. A short window needs its samples sooner.
_CPU_BUDGET, _CPU_BUDGET_OF_A_SHORT_WINDOW, _SHORT_WINDOW = 0.0075, 0.02, 15
# Summing up a job costs as much as several passes, so many jobs take turns at it.
_JOBS_PER_READING, _MOST_TURNS = 3, 3
_PASSES_PER_WINDOW = 60
_PASS_SECONDS = (0.1, 0.25)
_LONGEST_REST = 5.0
_MAX_JOBS = 64
# Watching starts a little before a GPU counts as waiting, so that the evidence is there in time.
_MARGIN = 0.03


class JobWatcher:
    def __init__(
        self,
        current_window: Callable[[], Window],
        window: float,
        pids: Collection[int],
    ) -> None:
        self._current_window = current_window
        self._asked_for = set(pids)
        self._period = min(max(window / _PASSES_PER_WINDOW, _PASS_SECONDS[0]), _PASS_SECONDS[1])
        self._budget = _CPU_BUDGET_OF_A_SHORT_WINDOW if window <= _SHORT_WINDOW else _CPU_BUDGET
        self._trees: dict[int, ProcessTree] = {}
        self._other_jobs: dict[int, set[int]] = {}
        self._family: Family | None = None
        self._next_pass = 0.0
        self._cpu_seconds = 0.0

    def read(self, probe: Probe, waiting_below: float = math.inf) -> Jobs:
        takes_turns = waiting_below < math.inf
        self._other_jobs = self._worth_watching(waiting_below + _MARGIN)
        visible = [pid for pid, tree in self._trees.items() if tree.is_visible]
        staying = sorted(self._other_jobs.keys() & visible, key=lambda pid: self._trees[pid].flushed_at)
        later = staying[max(_JOBS_PER_READING, math.ceil(len(staying) / _MOST_TURNS)) :] if takes_turns else ()
        jobs = tuple(tree.flush() for pid, tree in self._trees.items() if pid not in later)
        self._trees = {
            pid: self._trees[pid] if pid in visible else ProcessTree(probe.roots, pid, pid not in self._asked_for)
            for pid in self._other_jobs
        }
        # Forgotten between jobs, since pids are used again.
        self._family = (self._family or Family(probe.roots.procfs)) if self._trees else None
        return Jobs(jobs=jobs)

    def pause(self, stop: threading.Event, seconds: float) -> None:
        """Spends the time between two readings on passes over the threads."""
        until = time.monotonic() + seconds
        while self._family and self._next_pass < until and not stop.wait(max(self._next_pass - time.monotonic(), 0)):
            for pid, tree in self._trees.items():
                tree.sample(self._family, self._other_jobs[pid])
            spent, self._cpu_seconds = time.thread_time() - self._cpu_seconds, time.thread_time()
            # At random times, so that a job's own rhythm cannot hide a part of its step.
            rest = min(max(self._period, spent / self._budget), _LONGEST_REST)
            self._next_pass = time.monotonic() + rest * random.uniform(0.5, 1.5)
        stop.wait(max(until - time.monotonic(), 0))
        if not self._trees:
            self._cpu_seconds = time.thread_time()

    def _worth_watching(self, watch_below: float) -> dict[int, set[int]]:
        """For each such pid, the processes of GPUs that it is not on."""
        all_series = gpu_series(self._current_window())
        pids = list(self._asked_for)
        for series in all_series:
            shares = (Activity(series).busy, Activity(Series(series.samples[-2:])).busy)
            if any(share is None or share < watch_below for share in shares):
                pids += series.latest.pids
        if not pids:
            return {}
        on_gpus = [set(series.latest.pids) for series in all_series]
        return {pid: set().union(*(others for others in on_gpus if pid not in others)) for pid in pids[:_MAX_JOBS]}
