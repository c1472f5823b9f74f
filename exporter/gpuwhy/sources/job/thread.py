"""Follows one thread from visit to visit."""

from collections import Counter

from gpuwhy.model.job import ThreadTime, Wait
from gpuwhy.sources.job.descriptors import Descriptors
from gpuwhy.sources.job.task import read_details, read_schedule, read_stat
from gpuwhy.sources.job.waits import read_wait

_AT_REST = {Wait.HANDOFF, Wait.LOCK, Wait.SLEEP, Wait.STOPPED, Wait.POLL, Wait.HIDDEN, Wait.REQUESTS, Wait.SOCKET}
# A thread that uses less of a core than this is only a watchdog or a heartbeat.
_ACTIVE_SHARE = 0.002
_COOLS_AFTER = 3.0


class Thread:
    def __init__(self, process_folder: str, pid: int, tid: int, descriptors: Descriptors) -> None:
        self.folder = f"{process_folder}/task/{tid}"
        self.pid, self.tid, self.name = pid, tid, ""
        self.alive = True
        self.visited_at = self._active_at = float("-inf")
        self._descriptors = descriptors
        self._totals: dict[str, float] = {}
        self._details: dict[str, int] | None = None
        self._since_flush: Counter[str] = Counter()
        self._waits: dict[Wait, float] = {}

    def is_hot(self, now: float) -> bool:
        """Worth a visit on every pass."""
        return self.pid == self.tid or now - self._active_at < _COOLS_AFTER

    def visit(self, now: float) -> None:
        stat = read_stat(self.folder)
        if stat is None or stat.state in "ZX" or stat.started != self._totals.get("started", stat.started):
            self.alive = False
            return
        schedule = read_schedule(self.folder)
        totals = {
            "started": stat.started,
            "running": schedule[0] if schedule else stat.user + stat.system,
            "in_kernel": stat.system,
            "minor_faults": stat.minor_faults,
            "major_faults": stat.major_faults,
        } | ({"queued": schedule[1]} if schedule else {})
        before, elapsed = self._totals, now - self.visited_at
        self._totals, self.visited_at, self.name = totals, now, stat.name
        wait = read_wait(self.folder, stat.state, self._descriptors)
        if wait not in _AT_REST or (before and totals["running"] - before["running"] > _ACTIVE_SHARE * elapsed):
            self._active_at = now
        if self._details is None and self.is_hot(now):
            self._details = read_details(self.folder).counters
        if before:
            increases = {name: max(value - before.get(name, value), 0) for name, value in totals.items()}
            self._since_flush.update(increases | {"seconds": elapsed})
            if wait:
                self._waits[wait] = self._waits.get(wait, 0) + elapsed

    def flush(self, now: float) -> ThreadTime | None:
        """The time since the last flush, unless the thread only slept."""
        spent, waits = self._since_flush, self._waits
        self._since_flush, self._waits = Counter(), {}
        if not self.is_hot(now):
            self._details = None
        if not spent or self._details is None:
            return None
        details, before = read_details(self.folder), self._details
        self._details = details.counters
        counts = {name: max(value - before[name], 0) for name, value in details.counters.items() if name in before}
        return ThreadTime(
            pid=self.pid,
            tid=self.tid,
            name=self.name,
            seconds=round(spent["seconds"], 4),
            running=round(spent["running"], 5),
            in_kernel=round(spent["in_kernel"], 4),
            queued=round(spent["queued"], 5) if "queued" in spent else None,
            waits={wait: round(seconds, 4) for wait, seconds in waits.items()},
            minor_faults=spent["minor_faults"],
            major_faults=spent["major_faults"],
            sleeps=counts.get("sleeps"),
            read_calls=counts.get("read_calls"),
            disk_read_bytes=counts.get("disk_read_bytes"),
            disk_write_bytes=counts.get("disk_write_bytes"),
            allowed_cpus=details.allowed_cpus,
            swap_bytes=details.swap_bytes,
        )
