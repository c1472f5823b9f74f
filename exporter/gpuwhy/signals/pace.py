"""Remembers how much work a job usually gets done in a second in which its GPU looks busy.

A rank that waits in NCCL looks busy too. So a wait shows as a fall in that work, without any need to know what a
waiting kernel looks like.
"""

from dataclasses import dataclass, replace

from gpuwhy.signals import figures
from gpuwhy.signals.activity import Activity

# The usual pace is the mean of about this many seconds.
_MEMORY_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class Pace:
    work: float
    effort: float
    """This is the SMs' activity, or else the power. Other work keeps it up, and a wait does not."""
    seconds: float = 0
    until: float
    """This is the monotonic time of the last reading."""

    def fall_to(self, now: "Pace") -> float:
        """Returns the share of the work that waiting has taken, or 0 if that is within the usual changes."""
        fall = 1 - now.work / self.work if self.work else 0
        is_a_wait = fall >= figures.SLOWED and now.effort <= self.effort * (1 - figures.MAJORITY * fall)
        return fall if is_a_wait else 0


def pace_of(activity: Activity) -> Pace | None:
    """Returns the work of a busy second and the effort that goes with it, or None if either is not known."""
    sm, busy = activity.units.get("sm"), activity.busy
    effort = activity.power_share if sm is None else sm / (busy or 1)
    if not busy or activity.work is None or effort is None:
        return None
    return Pace(work=activity.work / busy, effort=effort, until=activity.series.samples[-1].at)


def next_usual(usual: Pace | None, now: Pace) -> Pace:
    """Updates the running mean of the pace. A fall is left out, so that the job is known to be slow hours later."""
    if usual is None:
        return now
    if usual.fall_to(now) or not (seconds := now.until - usual.until):
        return replace(usual, until=now.until)
    weight = seconds / (min(usual.seconds, _MEMORY_SECONDS) + seconds)
    return Pace(
        work=usual.work + weight * (now.work - usual.work),
        effort=usual.effort + weight * (now.effort - usual.effort),
        seconds=usual.seconds + seconds,
        until=now.until,
    )
