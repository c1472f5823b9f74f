"""Follows one process and its descendants, as workers start and end."""

import random
import time
from collections.abc import Collection
from operator import attrgetter

from gpuwhy.model.job import Job
from gpuwhy.sources.job.cgroup import read_cgroup
from gpuwhy.sources.job.descriptors import Descriptors
from gpuwhy.sources.job.family import Family
from gpuwhy.sources.job.network import read_network
from gpuwhy.sources.job.task import is_gpu_process, numbered_entries
from gpuwhy.sources.job.thread import Thread
from gpuwhy.sources.probe import Roots

# For each pass. Those that have been due for longest go first, so all get their turn.
_HOT_VISITS, _COLD_VISITS = 48, 16
_SLEEPERS_PER_SECOND = 12
_MOST_PRESORTED = 2000
MAX_THREADS = 20_000


class ProcessTree:
    def __init__(self, roots: Roots, pid: int, from_driver: bool) -> None:
        self._roots, self._pid = roots, pid
        self._folder = f"{roots.procfs}/{pid}"
        self._descriptors = Descriptors()
        self._threads: dict[int, Thread] = {}
        self._processes: set[int] = set()
        self.flushed_at = time.monotonic()
        if not from_driver or is_gpu_process(roots.procfs, pid):
            self._add_process(pid)
        for thread in list(self._threads.values())[:_MOST_PRESORTED]:
            thread.postpone_if_dormant(self.flushed_at + random.uniform(0, self._longest_rest))

    @property
    def is_visible(self) -> bool:
        return self._pid in self._threads and self._threads[self._pid].alive

    @property
    def _longest_rest(self) -> float:
        return len(self._threads) / _SLEEPERS_PER_SECOND

    def sample(self, family: Family, other_jobs: Collection[int]) -> None:
        """One pass. A child that drives another GPU is a job of its own."""
        now = time.monotonic()
        due = sorted([each for each in self._threads.values() if each.due_at <= now], key=attrgetter("due_at"))
        main = [each for each in due if each.tid == self._pid]
        hot = [each for each in due if each.is_hot and each.tid != self._pid]
        cold = [each for each in due if not each.is_hot]
        for thread in (*main, *hot[:_HOT_VISITS], *cold[:_COLD_VISITS]):
            thread.visit(time.monotonic(), self._longest_rest)
        for child in [child for pid in self._processes for child in family.children_of(pid)]:
            if child not in self._processes and child not in other_jobs:
                self._add_process(child)

    def flush(self) -> Job:
        now = time.monotonic()
        seconds, self.flushed_at = now - self.flushed_at, now
        if not self.is_visible:
            return Job(pid=self._pid, visible=False)
        times = tuple(filter(None, map(Thread.flush, self._threads.values())))
        self._refresh()
        return Job(
            pid=self._pid,
            name=self._threads[self._pid].name,
            seconds=round(seconds, 4),
            threads=times,
            cgroup=read_cgroup(self._roots, self._pid),
            network=read_network(self._folder),
        )

    def _refresh(self) -> None:
        self._threads = {tid: thread for tid, thread in self._threads.items() if thread.alive}
        self._processes = {pid for pid in self._processes if pid in self._threads}
        for pid in self._processes:
            self._add_threads(pid)

    def _add_process(self, pid: int) -> None:
        self._processes.add(pid)
        self._add_threads(pid)
        if pid in self._threads:
            self._threads[pid].visit(time.monotonic())

    def _add_threads(self, pid: int) -> None:
        folder = f"{self._roots.procfs}/{pid}"
        for tid in numbered_entries(f"{folder}/task"):
            if tid not in self._threads and len(self._threads) < MAX_THREADS:
                self._threads[tid] = Thread(folder, pid, tid, self._descriptors)
