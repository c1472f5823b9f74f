"""A GPU that runs below its clock: for heat, for power, or for no reason that it gives."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import software
from gpuwhy.diagnosis.evidence import Evidence, Heat, LowClock, NotThrottled, PowerBrake, PowerLimit
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.peaks import stock_power_limit

_HEAT = ("sw_thermal", "hw_thermal", "thermal", "at_thermal_limit")
_BRAKE = ("hw_power_brake", "hw_slowdown")
_POWER_LIMIT = ("sw_power_cap", "at_power_limit")


def runs_slow(case: Case) -> Finding | None:
    """A low clock is the cause if it costs more than whatever the GPU waits for."""
    facts = case.facts
    if (finding := low_clock(facts)) is None:
        return None
    costs_most = facts.is_fed or facts.busy * finding.wasted_ratio > 1 - facts.busy or software.light_load(case)
    return finding if costs_most else None


def low_clock(facts: GpuFacts) -> Finding | None:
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
        # A GPU that does its best sits at its stock limit, well below its rated clock.
        return finding(Cause.POWER, limit) if limit.stock_watts else None
    # A GPU that waits lowers its clock on purpose, and one that flags heat or power now and then has its reason.
    if facts.is_fed and loss >= figures.FAR_BELOW_ITS_CLOCK and _flagged(facts) < figures.NOTEWORTHY:
        is_set = activity.throttled("application_clocks") >= facts.limits.slowdown
        return finding(Cause.CLOCK, NotThrottled(is_set), Confidence.HIGH if is_set else Confidence.MEDIUM)
    return None


def at_power_limit(facts: GpuFacts) -> PowerLimit | None:
    """The driver flags its power cap on light loads too, so the draw must be near the limit as well."""
    gpu, share = facts.gpu, _held_by_the_limit(facts)
    if share < facts.limits.slowdown or gpu.power_limit_watts is None:
        return None
    stock = gpu.setup.default_power_limit_watts or stock_power_limit(gpu.model)
    return PowerLimit(
        share,
        gpu.power_limit_watts,
        stock_watts=stock if stock and stock > gpu.power_limit_watts else None,
        amd_address=gpu.pci_bus_id if "at_power_limit" in gpu.throttled else None,
    )


def _held_by_the_limit(facts: GpuFacts) -> float:
    draws = facts.activity.power_shares
    near = sum(draw >= figures.NEAR_THE_POWER_LIMIT for draw in draws) / len(draws) if draws else 0
    return min(near, facts.activity.throttled(*_POWER_LIMIT)) if near else 0


def _flagged(facts: GpuFacts) -> float:
    return max(facts.activity.throttled(*_HEAT, *_BRAKE), _held_by_the_limit(facts))
