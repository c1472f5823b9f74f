"""Tells from an account's timeline how its pace and its host memory have changed in the course of the run."""

from collections.abc import Callable, Sequence

from gpuwhy.model.account import Account, Period
from gpuwhy.model.cause import Cause

_FEWEST_PERIODS = 6
# The middle third may lie this far outside the other two. Beyond that, the pace goes up and down.
_LEEWAY = 0.1
# Only between these does a GPU's busy share show the pace.
_UNUSED, _FED = 0.02, 0.9


def steady_periods(account: Account, has_ended: bool = True) -> list[Period]:
    """Leaves out the start-up, and the periods in which the job begins and ends."""

    def is_starting(period: Period) -> bool:
        lost = period.lost_seconds
        return lost.get(Cause.STARTING, 0) + lost.get(Cause.IDLE, 0) > period.held_seconds / 10

    return [
        each for each in account.timeline[1 : -1 if has_ended else None] if each.held_seconds and not is_starting(each)
    ]


def unit_of_work(account: Account) -> str | None:
    return next((each for each in ("tokens", "samples", "steps") if account.counts.get(each)), None)


def trend_ratio(account: Account) -> float | None:
    """Returns the pace of the last third over that of the first: in work done, or else in the GPU's busy share."""
    periods = steady_periods(account)
    if unit := unit_of_work(account):
        clock = "training_seconds" if "training_seconds" in account.counts else "step_seconds"
        periods = [each for each in periods if each.counts.get(clock)]
        paces = _pace_of_each_third(periods, lambda it: it.counts.get(unit, 0), lambda it: it.counts[clock])
    else:
        paces = _pace_of_each_third(periods, lambda it: it.busy_seconds, lambda it: it.held_seconds)
        # A server's pace is that of its clients.
        if "serving_seconds" in account.counts or not _UNUSED < min(paces, default=0) < _FED:
            return None
    if not paces or not paces[0]:
        return None
    first, middle, last = paces
    goes_one_way = (1 - _LEEWAY) * min(first, last) <= middle <= (1 + _LEEWAY) * max(first, last)
    return last / first if goes_one_way else None


def memory_growth(account: Account) -> float | None:
    """Returns the bytes a second by which host memory grows, if it does so in both halves of the run."""
    periods = [each for each in account.timeline[1:] if each.memory_bytes]
    if len(periods) < 3:
        return None
    first, middle, last = periods[0], periods[len(periods) // 2], periods[-1]
    early = (middle.memory_bytes - first.memory_bytes) / (middle.start - first.start)
    late = (last.memory_bytes - middle.memory_bytes) / (last.start - middle.start)
    is_steady = 0 < early / 4 < late < 4 * early
    return late if is_steady else None


def _pace_of_each_third(
    periods: Sequence[Period], amount: Callable[[Period], float], seconds: Callable[[Period], float]
) -> list[float]:
    if len(periods) < _FEWEST_PERIODS:
        return []
    third = len(periods) // 3
    parts = (periods[:third], periods[third:-third], periods[-third:])
    return [sum(map(amount, each)) / sum(map(seconds, each)) for each in parts]
