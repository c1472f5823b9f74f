"""Adds up a GPU's momentary shares and rates, whatever driver gives them."""

import time

from gpuwhy.model.metric import Breakdown

# After a longer pause nothing is known about most of it. NVML's sample ring holds about as much.
_LONGEST_INTERVAL = 10.0


class Integral:
    def __init__(self) -> None:
        self.totals: Breakdown = {}
        self.observed: Breakdown = {}
        self._at: float | None = None

    def elapsed(self) -> float:
        return 0.0 if self._at is None else time.monotonic() - self._at

    def add(self, values: Breakdown) -> None:
        """Each value stands for the time since the last call. The mappings are replaced, never changed."""
        seconds, self._at = self.elapsed(), time.monotonic()
        seconds = seconds if seconds <= _LONGEST_INTERVAL else 0.0
        self.totals = self.totals | {name: self.totals.get(name, 0) + each * seconds for name, each in values.items()}
        self.observed = self.observed | {name: self.observed.get(name, 0) + seconds for name in values}
