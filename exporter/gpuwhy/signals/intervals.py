"""Cuts a GPU's time into intervals, one from each reading to the next. Verdicts and accounts both count these."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from gpuwhy.model.gpu import Gpu
from gpuwhy.settings.thresholds import Thresholds
from gpuwhy.signals.activity import Activity
from gpuwhy.signals.series import weighted_mean


@dataclass(frozen=True, kw_only=True)
class Interval:
    start: float
    end: float
    gpu: Gpu
    """The reading at its end."""
    activity: Activity | None = None
    """None for a time in which the GPU gave no readings."""
    seconds: float = 0
    """The driver gave a busy share for this much of it."""
    busy: float = 0
    is_quiet: bool = False
    """The GPU did no work, whether it idled or only spun."""


def interval_of(pair: Activity, limits: Thresholds, is_a_rank: bool) -> Interval:
    (start, before), (end, after) = pair.series.samples
    if pair.busy is None:
        return Interval(start=start, end=end, gpu=after, activity=pair)
    return Interval(
        start=start,
        end=end,
        gpu=after,
        activity=pair,
        seconds=after.observed_seconds_total["busy"] - before.observed_seconds_total["busy"],
        busy=pair.busy,
        is_quiet=(pair.utilization or 0) <= limits.idle_utilization or pair.does_nothing(limits.sm_activity, is_a_rank),
    )


def idle_between(intervals: Sequence[Interval], start: float, end: float) -> float | None:
    """Returns the GPU's idle share between two times, from the intervals that overlap them or else the nearest."""
    if not intervals:
        return None
    first = min(bisect_right(intervals, start, key=lambda each: each.end), len(intervals) - 1)
    overlapping = takewhile(lambda each: each.start < end, intervals[first:])
    parts = [
        (seconds, each.busy) for each in overlapping if (seconds := min(each.end, end) - max(each.start, start)) > 0
    ]
    return 1 - (weighted_mean(parts) if parts else intervals[first].busy)
