"""Judges how well the kernels use a GPU that is fed."""

from dataclasses import replace

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import BlindSpot, Evidence
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.part import Part
from gpuwhy.diagnosis.roles import pipelines
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.gpu_series import resident_pids


def fed(facts: GpuFacts, part: Part) -> Finding:
    """Gives what limits the kernels, or `none`. On a server, that is read in the light of its queue."""
    finding, server = _limit(facts, part) or _healthy(facts), facts.work.server
    # A GPU that is bound by its VRAM or runs small kernels does a larger batch in nearly the same time.
    has_room = finding.cause in (Cause.VRAM_BANDWIDTH, Cause.SMALL_KERNELS)
    if facts.may_rest and has_room:  # Both are normal for decoding, and matter only once requests have to wait.
        return Finding("decodes", Cause.NONE, finding.evidence)
    if not server or not facts.queue or finding.cause is Cause.NO_TENSOR_CORES or finding.pattern is Pattern.SHARED_GPU:
        return finding
    slots = (e.RequestSlots(server.slots),) if has_room and server.slots else ()
    pattern = Pattern.SLOTS_FULL if slots else Pattern.GPU_FULL
    return replace(finding, rule="queues_for_a_busy_gpu", pattern=pattern, evidence=(*slots, *finding.evidence))


def _limit(facts: GpuFacts, part: Part) -> Finding | None:
    """Returns what limits the kernels, if the GPU has counters for its tensor cores and VRAM that show it."""
    units, evidence = facts.activity.units, _units_in_use(facts)
    if not facts.is_fed or not {"tensor", "dram"} <= units.keys():
        return None
    if units["dram"] >= facts.limits.dram_activity and units["tensor"] < figures.MAJORITY * units["dram"]:
        return Finding("memory_bound", Cause.VRAM_BANDWIDTH, evidence, explains=0)
    if (sm := units.get("sm", 1)) < facts.limits.sm_activity:
        # A rank that spins in a collective looks the same.
        finding = Finding("small_kernels", Cause.SMALL_KERNELS, evidence, Confidence.MEDIUM, explains=0)
        wasted = part.busy * max(1 - sm / facts.busy, 0)
        return replace(finding, blind_spots=(e.Unseen(BlindSpot.COLLECTIVES),), wasted_ratio=wasted)
    if (fp32 := units.get("fp32", 0)) >= figures.NOTEWORTHY and units["tensor"] < figures.TENSOR_BESIDE_FP32 * fp32:
        return Finding("fp32_math", Cause.NO_TENSOR_CORES, (*evidence, e.Fp32Units(fp32)), explains=0)
    return None


def _healthy(facts: GpuFacts) -> Finding:
    pattern, evidence = _healthy_pattern(facts)
    return Finding(
        "fed",
        Cause.NONE,
        (e.Busy(facts.busy), *_units_in_use(facts), *evidence),
        pattern=pattern,
        blind_spots=() if "sm" in facts.activity.units else (e.Unseen(BlindSpot.UNITS),),
        settle_seconds=0 if facts.has_recovered else None,
        # A stall that has only just begun is too short to move the mean, so its time is not booked yet.
        open_since=(facts.course.stalled_since if facts.course else None) or facts.below_its_pace_since,
    )


def _units_in_use(facts: GpuFacts) -> tuple[Evidence, ...]:
    shares = [facts.activity.units.get(unit) for unit in ("sm", "tensor", "dram")]
    return (e.Units(*shares),) if any(share is not None for share in shares) else ()


def _healthy_pattern(facts: GpuFacts) -> tuple[Pattern | None, tuple[Evidence, ...]]:
    """Returns the pattern of a healthy GPU (shared, unfused kernels or at its power cap), and the evidence for it."""
    if (sharers := _sharers(facts)) is None:
        return None, ()
    if len(sharers) > 1:
        return Pattern.SHARED_GPU, (e.SharingProcesses(sharers),)
    units = facts.activity.units
    # Code without any tensor math, such as a simulation in FP64, has nothing to fuse it with.
    if not facts.serves and figures.NEARLY_ZERO < units.get("tensor", 0) < figures.UNFUSED * units.get("sm", 0):
        return Pattern.UNFUSED_KERNELS, ()
    share, watts = facts.activity.at_power_limit, facts.gpu.power_limit_watts
    if watts and share >= facts.limits.slowdown and not facts.lowered_from_watts:
        return Pattern.AT_POWER_CAP, (e.PowerLimit(share, watts, None),)
    return None, ()


def _sharers(facts: GpuFacts) -> dict[int, float | None] | None:
    """Returns the processes that really use the GPU, each with its busy share if the driver gives one.

    Without the driver's figures, a process counts if its main thread mostly runs. The result is empty for a GPU with
    fewer than two resident processes, and None if there is no way to tell.
    """
    if len(resident_pids(facts.gpu, facts.host.gpus)) < 2:
        return {}
    if shares := facts.activity.process_shares:
        return {pid: share for pid, share in shares.items() if share >= figures.NOTEWORTHY}
    watched = pipelines(facts)
    return {each.job.pid: None for each in watched if each.main.usage.running >= figures.MAJORITY} if watched else None
