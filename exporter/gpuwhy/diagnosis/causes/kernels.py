"""What can be wrong with the kernels of a GPU that is fed."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.evidence import Blindness, Busy, Evidence, Fp32Units, Units, Unseen
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts


def does_nothing(case: Case) -> Finding | None:
    facts = case.facts
    if not facts.is_fed or not _does_nothing(facts):
        return None
    confidence = Confidence.MEDIUM if "sm" in facts.activity.units else Confidence.LOW
    return Finding(Cause.HANG, _units(facts), confidence, wasted_ratio=1, settle_seconds=facts.limits.hang_after)


def memory_bound(case: Case) -> Finding | None:
    units = _counted_units(case.facts)
    if units and units["dram"] >= case.facts.limits.dram_activity and units["tensor"] < figures.HALF * units["dram"]:
        return Finding(Cause.VRAM_BANDWIDTH, _units(case.facts))
    return None


def small_kernels(case: Case) -> Finding | None:
    facts = case.facts
    if (sm := _counted_units(facts).get("sm")) is None or sm >= facts.limits.sm_activity:
        return None
    return Finding(
        Cause.SMALL_KERNELS,
        _units(facts),
        Confidence.MEDIUM,
        blind_spots=(Unseen(Blindness.COLLECTIVES),),
        wasted_ratio=max(1 - sm / (facts.busy or 1), 0),
    )


def fp32_math(case: Case) -> Finding | None:
    units = _counted_units(case.facts)
    if (fp32 := units.get("fp32", 0)) >= figures.NOTEWORTHY and units["tensor"] < figures.TENSOR_CORES_UNUSED:
        return Finding(Cause.NO_TENSOR_CORES, (*_units(case.facts), Fp32Units(fp32)))
    return None


def fed(case: Case) -> Finding | None:
    facts = case.facts
    if not facts.is_fed:
        return None
    blind_spots = () if "sm" in facts.activity.units else (Unseen(Blindness.UNITS),)
    return Finding(Cause.NONE, (Busy(facts.busy), *_units(facts)), blind_spots=blind_spots)


def _counted_units(facts: GpuFacts) -> dict[str, float]:
    """Empty unless the GPU is fed, and has counters for both its tensor cores and its VRAM."""
    return facts.activity.units if facts.is_fed and {"tensor", "dram"} <= facts.activity.units.keys() else {}


def _units(facts: GpuFacts) -> tuple[Evidence, ...]:
    shares = [facts.activity.units.get(unit) for unit in ("sm", "tensor", "dram")]
    return (Units(*shares),) if any(share is not None for share in shares) else ()


def _does_nothing(facts: GpuFacts) -> bool:
    activity, units = facts.activity, facts.activity.units
    if max(units.get(unit, 0) for unit in ("tensor", "dram", "fp32")) >= figures.NEARLY_ZERO:
        return False
    if "sm" in units:
        return units["sm"] < facts.limits.sm_activity and {"tensor", "dram"} <= units.keys()
    # Without the SMs' counters it takes two witnesses that every GPU has.
    memory, draw = activity.memory, activity.power_share
    return memory is not None and memory < figures.NEARLY_ZERO and draw is not None and draw < figures.HALF
