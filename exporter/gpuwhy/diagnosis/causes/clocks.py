"""Explains why a GPU runs below its rated clock: because of heat, because of power, or for no reason that it flags."""

from gpuwhy.diagnosis.evidence import Evidence, Heat, LowClock, NotThrottled, PowerBrake, PowerLimit
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.part import Part
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts

_HEAT = ("sw_thermal", "hw_thermal", "thermal", "at_thermal_limit")
_BRAKE = ("hw_power_brake", "hw_slowdown")


def runs_slow(facts: GpuFacts, part: Part) -> Finding | None:
    """Names what holds the clock down, or nothing if that is normal: at the stock power limit, or while it waits."""
    loss, activity = part.busy, facts.activity

    def finding(cause: Cause, reason: Evidence, confidence: Confidence = Confidence.HIGH) -> Finding:
        evidence = (LowClock(loss, facts.rated_clock_hertz or 0), reason)
        return Finding("runs_slow", cause, evidence, confidence, explains=0, wasted_ratio=loss)

    if (share := activity.throttled(*_HEAT)) >= facts.limits.slowdown:
        return finding(Cause.THERMAL, Heat(share, facts.gpu.temperature_celsius))
    if (share := activity.throttled(*_BRAKE)) >= facts.limits.slowdown:
        return finding(Cause.POWER, PowerBrake(share))
    if (share := activity.at_power_limit) >= facts.limits.slowdown and (watts := facts.gpu.power_limit_watts):
        stock = facts.lowered_from_watts
        return finding(Cause.POWER, PowerLimit(share, watts, stock)) if stock else None
    # Even occasional heat or power flags explain a low clock.
    flagged = max(activity.throttled(*_HEAT, *_BRAKE), activity.at_power_limit)
    if facts.is_fed and loss >= figures.FAR_BELOW_ITS_CLOCK and flagged < figures.NOTEWORTHY:
        is_set = activity.throttled("application_clocks") >= facts.limits.slowdown
        return finding(Cause.CLOCK, NotThrottled(is_set), Confidence.HIGH if is_set else Confidence.MEDIUM)
    return None
