"""Counts Xids, the error events of NVIDIA's driver, for as long as the exporter runs.

The codes are listed in https://docs.nvidia.com/deploy/xid-errors/
"""

from collections.abc import Iterable
from dataclasses import replace

from gpuwhy.model.gpu_health import XidTally

HIGHEST_XID = 999
# DCGM always watches these faults. Their counters start at 0, so that PromQL's increase() sees the first event too.
WATCHED_FROM_ZERO = (48, 74, 79, 94, 95, 119, 120, 140)
_MOST_TALLIES = 1024


class XidLedger:
    """Keeps one running tally for each GPU and Xid code. Once it is full, it ignores new pairs."""

    def __init__(self) -> None:
        self._tallies: dict[tuple[str, int], XidTally] = {}

    def add(self, events: Iterable[XidTally]) -> None:
        for event in events:
            key = event.gpu, event.code
            if key not in self._tallies and len(self._tallies) >= _MOST_TALLIES:
                continue
            before = self._tallies.get(key) or replace(event, count=0)
            self._tallies[key] = replace(
                event, count=before.count + event.count, last_seen=event.last_seen or before.last_seen
            )

    def tallies(self) -> tuple[XidTally, ...]:
        return tuple(self._tallies.values())
