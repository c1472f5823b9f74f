"""Tells whether one rank of a job works, waits for the others, or holds them up."""

from gpuwhy.diagnosis.case import Rank
from gpuwhy.diagnosis.evidence import DoesNothing, EmptySms, Evidence, LowPower, WaitsForNoResource
from gpuwhy.diagnosis.stages import FOR_OTHER_THREADS
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures


def main_thread_waits(rank: Rank, *waits: Wait) -> float:
    """Returns the share of time that the rank's main thread spends in these waits, or 0 if it was not watched."""
    return rank.alone.pipeline.main.usage.waiting(*waits) if rank.alone.pipeline else 0


def spinning(rank: Rank) -> Evidence | None:
    """Returns evidence if the GPU looks busy and does little, as it does while it waits in an NCCL collective.

    The signs, from the strongest down, are no work at all, mostly empty SMs, and a low power draw. The last counts only
    on a GPU without SM counters.
    """
    facts, cause = rank.facts, rank.alone.finding.cause
    if not facts.is_fed:
        return None
    sm = facts.activity.units.get("sm")
    if facts.quiet_seconds >= min(figures.QUIET_SECONDS, facts.activity.seconds):
        return DoesNothing(facts.busy)
    if cause is Cause.SMALL_KERNELS:
        return EmptySms(facts.busy, sm or 0)
    draw = facts.activity.power_share if cause is Cause.NONE and sm is None else None
    return LowPower(facts.busy, draw) if draw is not None and draw < figures.SPINNING_POWER else None


def blocking(rank: Rank) -> Evidence | None:
    """Returns evidence if the GPU idles while its main thread waits for no resource, as in a collective on the CPU."""
    share = main_thread_waits(rank, *FOR_OTHER_THREADS)
    alone = rank.alone.finding
    has_its_own_reason = alone.cause not in (Cause.APPLICATION, Cause.UNKNOWN, Cause.NO_WORK) or alone.pattern not in (
        None,
        Pattern.LOCK,
    )
    if rank.facts.is_fed or has_its_own_reason:
        return None
    return WaitsForNoResource(share) if share >= figures.MAJORITY * (1 - rank.facts.busy) else None


def holds_others_up(rank: Rank) -> bool:
    """Returns whether the rank is slow for a reason of its own: it is starved, or its clock is held down."""
    cause = rank.alone.finding.cause
    # A rank that sleeps on a timer for most of its GPU's idle time is slow itself, even if it also blocks on a lock.
    sleeps = main_thread_waits(rank, Wait.SLEEP) >= figures.MOST * (1 - rank.facts.busy)
    is_starved = not rank.facts.is_fed and cause.subsystem != "none" and (sleeps or not blocking(rank))
    return is_starved or cause in (Cause.THERMAL, Cause.POWER, Cause.CLOCK)


def intensity(rank: Rank) -> float | None:
    """Returns the GPU's tensor and VRAM activity for each busy second, as a measure of real work.

    Without those counters it uses the driver's memory activity. SM activity would not do, since a spinning kernel has
    it too.
    """
    activity, units = rank.facts.activity, rank.facts.activity.units
    work = units["tensor"] + units["dram"] if {"tensor", "dram"} <= units.keys() else activity.memory
    return work / activity.busy if work is not None and activity.busy else None
