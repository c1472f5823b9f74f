"""A GPU that runs below its clock."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import software
from gpuwhy.diagnosis.evidence import Heat, LowClock, PowerLimit
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.peaks import is_capped_by_design

_HEAT = ("sw_thermal", "hw_thermal", "thermal", "at_thermal_limit")
_BRAKE = ("hw_power_brake", "hw_slowdown")
_POWER = ("sw_power_cap", "at_power_limit", *_BRAKE)


def heat(case: Case) -> Finding | None:
    facts = case.facts
    if (clock := _low_clock(facts)) and (share := facts.activity.throttled(*_HEAT)) >= figures.A_QUARTER:
        return Finding(Cause.THERMAL, (clock, Heat(share, facts.gpu.temperature_celsius)), wasted_ratio=clock.loss)
    return None


def power_brake(case: Case) -> Finding | None:
    is_braked = _low_clock(case.facts) and case.facts.activity.throttled(*_BRAKE) >= figures.A_QUARTER
    return _power(case.facts) if is_braked else None


def power_limit(case: Case) -> Finding | None:
    gpu = case.facts.gpu
    return None if is_capped_by_design(gpu.model, gpu.power_limit_watts) else _power(case.facts)


def costs_most(case: Case, finding: Finding) -> bool:
    """Whether the lost clock costs more than whatever the GPU waits for."""
    busy = case.facts.busy
    return case.facts.is_fed or busy * finding.wasted_ratio > 1 - busy or software.light_load(case) is not None


def _power(facts: GpuFacts) -> Finding | None:
    gpu = facts.gpu
    if (clock := _low_clock(facts)) and (share := facts.activity.throttled(*_POWER)) >= figures.A_QUARTER:
        address = gpu.pci_bus_id if "at_power_limit" in gpu.throttled else None
        limit = PowerLimit(share, gpu.power_watts, gpu.power_limit_watts, address)
        return Finding(Cause.POWER, (clock, limit), wasted_ratio=clock.loss)
    return None


def _low_clock(facts: GpuFacts) -> LowClock | None:
    rated, busy = facts.rated_clock_hertz, facts.activity.utilization
    at_rated = facts.activity.at_clock("busy", rated)
    if not rated or not busy or at_rated is None or (loss := 1 - at_rated / busy) < facts.limits.clock_loss:
        return None
    return LowClock(loss, rated)
