"""Explains why a GPU runs below its rated clock: because of heat, because of power, or for no reason that it flags."""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import software
from gpuwhy.diagnosis.evidence import Evidence, Heat, LowClock, NotThrottled, PowerBrake, PowerLimit
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.peaks import stock_power_limit

_HEAT = ("sw_thermal", "hw_thermal", "thermal", "at_thermal_limit")
_BRAKE = ("hw_power_brake", "hw_slowdown")
_POWER_LIMIT = ("sw_power_cap", "at_power_limit")


def runs_slow(case: Case) -> Finding | None:
    """Blames a low clock if it wastes more time than the GPU idles, or if the GPU is fed or serves a light load.

    Otherwise the waiting is the larger loss, and the low clock can only be a runner-up.
    """
    facts = case.facts
    if (finding := low_clock(facts)) is None:
        return None
    costs_most = facts.is_fed or facts.busy * finding.wasted_ratio > 1 - facts.busy or software.light_load(case)
    return finding if costs_most else None


def low_clock(facts: GpuFacts) -> Finding | None:
    """Returns `thermal`, `power` or `clock` if a GPU in use runs at least `clock_loss` below its rated clock.

    Heat is checked first, then the hardware power brake, then a power limit below the stock one. `clock` is left for a
    fed GPU that is far below its clock and flags none of these.
    """
    loss, rated, activity = facts.clock_loss, facts.rated_clock_hertz, facts.activity
    if loss is None or rated is None or loss < facts.limits.clock_loss or facts.is_unused:
        return None

    def finding(cause: Cause, reason: Evidence, confidence: Confidence = Confidence.HIGH) -> Finding:
        return Finding(cause, (LowClock(loss, rated), reason), confidence, explains=0, wasted_ratio=loss)

    if (share := activity.throttled(*_HEAT)) >= facts.limits.slowdown:
        return finding(Cause.THERMAL, Heat(share, facts.gpu.temperature_celsius))
    if (share := activity.throttled(*_BRAKE)) >= facts.limits.slowdown:
        return finding(Cause.POWER, PowerBrake(share))
    if limit := at_power_limit(facts):
        # A fully loaded GPU normally sits at its stock limit, well below its rated clock, so only a lowered limit is a
        # fault.
        return finding(Cause.POWER, limit) if limit.stock_watts else None
    # A waiting GPU lowers its clock on purpose, and even occasional heat or power flags explain a low clock.
    if facts.is_fed and loss >= figures.FAR_BELOW_ITS_CLOCK and _flagged(facts) < figures.NOTEWORTHY:
        is_set = activity.throttled("application_clocks") >= facts.limits.slowdown
        return finding(Cause.CLOCK, NotThrottled(is_set), Confidence.HIGH if is_set else Confidence.MEDIUM)
    return None


def at_power_limit(facts: GpuFacts) -> PowerLimit | None:
    """Returns evidence if the power limit held the clock down for at least the `slowdown` share of the time."""
    gpu, share = facts.gpu, _held_by_the_limit(facts)
    if share < facts.limits.slowdown or gpu.power_limit_watts is None:
        return None
    stock = gpu.setup.default_power_limit_watts or stock_power_limit(gpu.model)
    return PowerLimit(
        share,
        gpu.power_limit_watts,
        stock_watts=stock if stock and stock > gpu.power_limit_watts else None,
    )


def _held_by_the_limit(facts: GpuFacts) -> float:
    """Returns the share of time in which the power limit held the clock down.

    The driver flags its power cap on light loads too, so the draw must be near the limit as well.
    """
    draws = facts.activity.power_shares
    near = sum(draw >= figures.NEAR_THE_POWER_LIMIT for draw in draws) / len(draws) if draws else 0
    return min(near, facts.activity.throttled(*_POWER_LIMIT)) if near else 0


def _flagged(facts: GpuFacts) -> float:
    """Returns the share of time in which heat, the power brake or the power limit held the clock down."""
    return max(facts.activity.throttled(*_HEAT, *_BRAKE), _held_by_the_limit(facts))
