"""Keeps the time of a job's short-lived children apart from that of the children which are followed.

A child's whole CPU time, with that of its own children, is added to its parent's cutime and cstime once the parent has
waited for it: https://man7.org/linux/man-pages/man2/times.2.html
"""

from collections.abc import Collection

from gpuwhy.model.job import LOADER_NAME
from gpuwhy.sources.job.task import ProcStat, age_of, read_stat

# A child is followed from this age, in seconds. A younger one may well end before it has been visited twice, and its
# time would be lost.
_OLD_ENOUGH = 0.5


def is_worth_following(child: ProcStat, parent_name: str) -> bool:
    """Tells whether to sample a child's own threads, instead of taking its CPU time from its parent's counters.

    A PyTorch loader worker is followed at any age. A worker's own child is not, though it has the same name until it
    runs another program.
    """
    age = age_of(child)
    return age is None or age >= _OLD_ENOUGH or child.name == LOADER_NAME != parent_name


class ChildTimes:
    """Remembers the descendants whose CPU time is counted elsewhere, each until it has been reaped."""

    def __init__(self, procfs: str, root: int) -> None:
        self._procfs, self._root = procfs, root
        self._stats: dict[int, ProcStat] = {}

    def __contains__(self, pid: int) -> bool:
        return pid in self._stats

    def add(self, pid: int, stat: ProcStat) -> None:
        self._stats[pid] = stat

    def take_reapers(self, not_reaping: Collection[int], living: Collection[int]) -> set[int]:
        """Forgets the descendants that have been reaped, and returns the pids that may have reaped them.

        `living` are the followed processes that are alive. `not_reaping` are those among them that have reaped nothing
        since the last flush, so their living children need no check.
        """
        reapers = set()
        for pid, known in list(self._stats.items()):
            if pid in living and known.parent in not_reaping:
                continue
            stat = read_stat(f"{self._procfs}/{pid}")
            if stat and stat.started == known.started:
                self._stats[pid] = stat
                continue
            del self._stats[pid]
            # An orphan is reaped by the job's first process, if that is the init of its container.
            reapers.add(known.parent if known.parent in living else self._root)
        return reapers
