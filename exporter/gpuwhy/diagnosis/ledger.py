"""Books the GPU time that was lost, by cause. There is one ledger for each GPU."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from gpuwhy.diagnosis.finding import Verdict
from gpuwhy.model.cause import Cause
from gpuwhy.signals.intervals import Interval


@dataclass(frozen=True)
class Entry:
    """Records the final verdict on one interval, and the time that was lost in it."""

    interval: Interval
    verdict: Verdict
    lost: Mapping[Cause, float]
    """Each cause lost this many seconds of the interval."""


@dataclass(frozen=True, kw_only=True)
class Ledger:
    """Adds up one GPU's lost seconds.

    It books the intervals between the GPU's readings rather than windows, which overlap. So no second is booked twice,
    and the total cannot exceed the wall time.
    """

    by_cause: Mapping[Cause, float] = field(default_factory=dict)
    """Each cause has lost this many seconds since the exporter started."""
    waiting: tuple[Interval, ...] = ()
    """These intervals have no final verdict yet. They will be booked under the one that prevails."""
    entries: tuple[Entry, ...] = ()
    """These entries were booked for the newest window. The jobs' accounts are made of them."""

    def for_the_next_window(self) -> "Ledger":
        """Returns the ledger without its entries, so that they are not counted again."""
        return Ledger(by_cause=self.by_cause, waiting=self.waiting)

    def adding(self, intervals: Iterable[Interval]) -> "Ledger":
        """Returns the ledger with these intervals waiting to be booked."""
        return replace(self, waiting=(*self.waiting, *intervals))

    def booked(self, verdict: Verdict, until: float = math.inf) -> "Ledger":
        """Returns the ledger with the waiting intervals that ended by `until` booked under this verdict."""
        entries = [_entry(each, verdict) for each in self.waiting if each.end <= until]
        if not entries:
            return self
        by_cause = dict(self.by_cause)
        for entry in entries:
            for cause, seconds in entry.lost.items():
                by_cause[cause] = by_cause.get(cause, 0) + seconds
        return Ledger(by_cause=by_cause, waiting=self.waiting[len(entries) :], entries=(*self.entries, *entries))


def _entry(interval: Interval, verdict: Verdict) -> Entry:
    # A rank that only spins for its sibling loses that time whole, whatever the window's mean says.
    only_spins = interval.is_quiet and verdict.finding.cause is Cause.STRAGGLER
    busy = 0 if only_spins else interval.busy * interval.seconds
    return Entry(interval, verdict, verdict.finding.losses(busy, idle=interval.seconds - busy))
