"""Turns the driver's ring of sub-second utilization samples into a busy share."""

from collections import deque
from collections.abc import Iterable
from itertools import pairwise
from operator import itemgetter
from statistics import median_low

# NVML documents a sample period between 1/6 s and 1 s.
_USUAL_PERIOD, _LONGEST_PERIOD = 1 / 6, 1.0
_NEARLY_USUAL = 0.25


class SampleRing:
    """Follows one ring. Its timestamps are microseconds on a clock of the driver's own."""

    def __init__(self) -> None:
        self.newest = 0
        self._gaps: deque[float] = deque(maxlen=64)
        self._short_gaps: deque[float] = deque(maxlen=16)
        self._was_idle = False
        self._samples_idleness = False

    def share(self, samples: Iterable[tuple[int, float | None]], elapsed: float, current: float | None) -> float | None:
        """The busy share of the last `elapsed` seconds.

        `samples` are (timestamp, share), with None for a share that was dropped. `current` is the
        driver's momentary figure, which stands in for time that the ring says nothing about.
        """
        previous = self.newest
        fresh = sorted([sample for sample in samples if sample[0] > previous], key=itemgetter(0))
        stamps, shares = zip(*fresh, strict=True) if fresh else ((), ())
        self._was_idle |= current == 0
        self._samples_idleness |= 0 in shares
        if not fresh:
            if current:  # busy, yet nothing new: the driver's clock may have stepped back
                self.newest = 0
            return current
        self.newest = stamps[-1]
        gaps = [(later - earlier) / 1e6 for earlier, later in pairwise((previous or stamps[0], *stamps))]
        self._gaps += [gap for gap in gaps if 0 < gap < 2 * _LONGEST_PERIOD]
        self._short_gaps += [gap for gap in gaps if 0 < gap < _NEARLY_USUAL]
        if not previous:  # the ring reaches back before this interval
            return current

        # The ring runs dry while some GPUs idle, so a long gap is one period of sample and then rest.
        period = self._period()
        spans = [gap if gap <= 1.5 * period else period for gap in gaps]
        valid_seconds = busy_seconds = 0.0
        for span, share in zip(spans, shares, strict=True):
            if share is not None:
                valid_seconds += span
                busy_seconds += span * share
        if not valid_seconds:
            return current
        mean = busy_seconds / valid_seconds
        covered = sum(spans)
        if elapsed - covered <= 1.5 * period:
            return mean
        dry = min(sum(gaps) - covered, elapsed - covered)
        not_yet_sampled = elapsed - covered - dry
        return (mean * covered + (mean if current is None else current) * not_yet_sampled) / elapsed

    def _period(self) -> float:
        """Where a ring runs dry, the gaps between short bursts must not be taken for its period."""
        if self._short_gaps:
            return median_low(self._short_gaps)
        may_run_dry = self._was_idle and not self._samples_idleness
        return _USUAL_PERIOD if may_run_dry or not self._gaps else median_low(self._gaps)
