"""Who is whose child. Not every kernel has /proc/PID/task/TID/children."""

import time

from gpuwhy.sources.job.task import numbered_entries, read_stat

_REFRESH_SECONDS = 0.4


class Family:
    """Each process is read only once, when it is first seen."""

    def __init__(self, procfs: str) -> None:
        self._procfs = procfs
        self._parents: dict[int, int] = {}
        self._children: dict[int, list[int]] = {}
        self._read_at = -_REFRESH_SECONDS

    def children_of(self, pid: int) -> list[int]:
        if time.monotonic() - self._read_at >= _REFRESH_SECONDS:
            self._refresh()
        return self._children.get(pid, [])

    def _refresh(self) -> None:
        known = self._parents
        self._parents = {
            pid: known[pid] if pid in known else self._parent(pid) for pid in numbered_entries(self._procfs)
        }
        self._children = {}
        for pid, parent in self._parents.items():
            self._children.setdefault(parent, []).append(pid)
        self._read_at = time.monotonic()

    def _parent(self, pid: int) -> int:
        stat = read_stat(f"{self._procfs}/{pid}")
        return stat.parent if stat else 0
