"""Judges how well the kernels use a GPU that is fed."""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import clocks
from gpuwhy.diagnosis.evidence import BlindSpot, Busy, Evidence, Fp32Units, SharingProcesses, Units, Unseen
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import pipelines
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.gpu_series import residents


def memory_bound(case: Case) -> Finding | None:
    """Gives `vram_bandwidth` if a fed GPU's VRAM activity reaches `dram_activity` and dominates.

    It dominates if it is more than twice the tensor cores' activity.
    """
    units, least = _counted_units(case.facts), case.facts.limits.dram_activity
    if units and units["dram"] >= least and units["tensor"] < figures.MAJORITY * units["dram"]:
        return Finding(Cause.VRAM_BANDWIDTH, units_in_use(case.facts), explains=0)
    return None


def small_kernels(case: Case) -> Finding | None:
    """Gives `small_kernels` if a fed GPU's SM activity is below `sm_activity`.

    A rank that spins in a collective looks the same, so the confidence is only medium.
    """
    facts = case.facts
    if (sm := _counted_units(facts).get("sm")) is None or sm >= facts.limits.sm_activity:
        return None
    return Finding(
        Cause.SMALL_KERNELS,
        units_in_use(facts),
        Confidence.MEDIUM,
        blind_spots=(Unseen(BlindSpot.COLLECTIVES),),
        explains=0,
        wasted_ratio=max(1 - sm / (facts.busy or 1), 0),
    )


def fp32_math(case: Case) -> Finding | None:
    """Gives `no_tensor_cores` if a fed GPU does a noteworthy amount of FP32 math and far less tensor math."""
    units = _counted_units(case.facts)
    if (fp32 := units.get("fp32", 0)) >= figures.NOTEWORTHY and units["tensor"] < figures.TENSOR_BESIDE_FP32 * fp32:
        return Finding(Cause.NO_TENSOR_CORES, (*units_in_use(case.facts), Fp32Units(fp32)), explains=0)
    return None


def fed(case: Case) -> Finding | None:
    """Gives `none` if the GPU is fed, with a pattern if there is something to say about how it is used.

    Every loop spends a little time on the host between its steps. So the rule also fires just below the gate, unless a
    resource or the workers clearly hold the job up.
    """
    facts = case.facts
    is_only_between_steps = facts.is_near_the_gate and (case.blames_no_resource or case.blame_is_weak)
    if not facts.is_fed and not is_only_between_steps:
        return None
    pattern, evidence = _how_it_is_used(facts)
    blind_spots = () if "sm" in facts.activity.units else (Unseen(BlindSpot.UNITS),)
    return Finding(
        Cause.NONE,
        (Busy(facts.busy), *units_in_use(facts), *evidence),
        pattern=pattern,
        blind_spots=blind_spots,
        settle_seconds=0 if facts.has_recovered else None,
        # A stall that has only just begun is too short to move the mean, so its time is not booked yet.
        open_since=facts.course.stalled_since if facts.course else None,
    )


def units_in_use(facts: GpuFacts) -> tuple[Evidence, ...]:
    """Returns the activity of the SMs, tensor cores and VRAM as evidence, or nothing if none of it is known."""
    shares = [facts.activity.units.get(unit) for unit in ("sm", "tensor", "dram")]
    return (Units(*shares),) if any(share is not None for share in shares) else ()


def _how_it_is_used(facts: GpuFacts) -> tuple[Pattern | None, tuple[Evidence, ...]]:
    """Returns the pattern of a healthy GPU (shared, unfused kernels or at its power cap), and the evidence for it."""
    if (sharers := _sharers(facts)) is None:
        return None, ()
    if len(sharers) > 1:
        return Pattern.SHARED_GPU, (SharingProcesses(sharers),)
    units = facts.activity.units
    # Code without any tensor math, such as a simulation in FP64, has nothing to fuse it with.
    if not facts.serves and figures.NEARLY_ZERO < units.get("tensor", 0) < figures.UNFUSED * units.get("sm", 0):
        return Pattern.UNFUSED_KERNELS, ()
    limit = clocks.at_power_limit(facts)
    return (Pattern.AT_POWER_CAP, (limit,)) if limit and not limit.stock_watts else (None, ())


def _sharers(facts: GpuFacts) -> dict[int, float | None] | None:
    """Returns the processes that really use the GPU, each with its busy share if the driver gives one.

    Without the driver's figures, a process counts if its main thread mostly runs. The result is empty for a GPU with
    fewer than two resident processes, and None if there is no way to tell.
    """
    if len(residents(facts.gpu, facts.host.gpus)) < 2:
        return {}
    if shares := facts.activity.process_shares:
        return {pid: share for pid, share in shares.items() if share >= figures.NOTEWORTHY}
    watched = pipelines(facts.processes)
    return {each.job.pid: None for each in watched if each.main.usage.running >= figures.MAJORITY} if watched else None


def _counted_units(facts: GpuFacts) -> dict[str, float]:
    """Returns the units' activity if the GPU is fed and has counters for its tensor cores and VRAM, or else nothing."""
    return facts.activity.units if facts.is_fed and {"tensor", "dram"} <= facts.activity.units.keys() else {}
