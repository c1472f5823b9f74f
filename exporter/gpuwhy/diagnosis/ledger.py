"""Books the GPU time that was lost, by cause. There is one ledger for each GPU."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model.cause import Cause
from gpuwhy.signals.intervals import Interval


@dataclass(frozen=True)
class Entry:
    interval: Interval
    verdict: Verdict
    lost: Sequence[tuple[Finding, float]]
    """Each finding lost this many seconds of the interval."""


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
        return replace(self, waiting=(*self.waiting, *intervals))

    def booked(self, verdict: Verdict, until: float = math.inf) -> "Ledger":
        """Returns the ledger with the waiting intervals that have ended by `until` charged to this verdict."""
        entries = [Entry(each, verdict, verdict.losses_in(each)) for each in self.waiting if each.end <= until]
        if not entries:
            return self
        by_cause = dict(self.by_cause)
        for entry in entries:
            for finding, seconds in entry.lost:
                by_cause[finding.cause] = by_cause.get(finding.cause, 0) + seconds
        return Ledger(by_cause=by_cause, waiting=self.waiting[len(entries) :], entries=(*self.entries, *entries))
