"""Follows the job on a GPU from reading to reading, to tell whether it is starting, has recovered or has gone quiet.

These states can last far longer than a window, so each window's phase continues that of the one before. A job *works
well* in an interval if its GPU does real work and is fed, or nearly so. Otherwise it is *stalled*.
"""

import math
from dataclasses import dataclass, replace

from gpuwhy.settings.thresholds import Thresholds
from gpuwhy.signals import figures
from gpuwhy.signals.activity import Activity


@dataclass(frozen=True, kw_only=True)
class Interval:
    """Describes the time from one reading of a GPU to the next."""

    start: float
    end: float
    seconds: float
    """The driver's counters cover this much of the interval."""
    busy: float
    is_quiet: bool
    """The GPU did no work, whether it idled or only spun."""
    vram_bytes: int
    pids: frozenset[int] | None
    """These are the GPU's processes at the end of the interval, or None if the driver gave no list."""


@dataclass(frozen=True, kw_only=True)
class Phase:
    """Holds what is remembered of the job on one GPU. All points in time are monotonic seconds."""

    until: float
    """The last reading that the phase has taken in is from this time."""
    pids: frozenset[int]
    came_at: float
    """The job was first seen on the GPU at this time."""
    was_seen_to_come: bool
    """This is false if the job was already there at gpuwhy's first reading."""
    vram_bytes: int
    """The job held this much VRAM when its use last grew during start-up."""
    stirred_at: float
    """This is the last sign of life during start-up: the job came, took more VRAM or ran kernels."""
    first_work_at: float | None = None
    """The kernels that may be the job's first steps began at this time."""
    busy_seconds: float = 0
    """The GPU has been busy for this long since `first_work_at`."""
    steady_since: float | None = None
    """The job's start-up ended at this time. It is None until that is known."""
    well_since: float | None = None
    """The job has worked well without a break since this time. It is None while the job is stalled."""
    stalled_since: float | None = None
    """The job has been stalled since this time. It is None while the job works well."""
    usual_stretch: tuple[float, float] = (-math.inf, 0)
    """These are the end and the length of the last stretch of working well between two stalls.

    A much shorter stretch does not replace one that is still in the window.
    """
    recovered_at: float | None = None
    """The last stretch of working well that was long enough to leave all earlier trouble behind began at this time."""
    quiet_since: float | None = None
    """The GPU has done no work since this time. It is None while the GPU works."""
    was_spinning: bool = False
    """This is true if the GPU looked busy in the last interval, although it did no work."""


def interval_of(pair: Activity, limits: Thresholds) -> Interval | None:
    """Returns the interval between two consecutive readings, or None if they give no busy share."""
    (start, before), (end, after) = pair.series.samples
    if pair.busy is None:
        return None
    return Interval(
        start=start,
        end=end,
        seconds=after.observed_seconds_total["busy"] - before.observed_seconds_total["busy"],
        busy=pair.busy,
        is_quiet=(pair.utilization or 0) <= limits.idle_utilization or pair.does_nothing(limits.sm_activity),
        vram_bytes=after.memory_used_bytes or 0,
        pids=None if after.processes is None else frozenset(after.pids),
    )


def first_phase(at: float, pids: frozenset[int], vram_bytes: int, was_seen_to_come: bool) -> Phase:
    return Phase(
        until=at, pids=pids, came_at=at, was_seen_to_come=was_seen_to_come, vram_bytes=vram_bytes, stirred_at=at
    )


def next_phase(phase: Phase, interval: Interval, in_view: float, limits: Thresholds) -> Phase:
    """Returns the phase after one more interval, which is a fresh phase if another job has taken over the GPU.

    `in_view` is the window's length in seconds, or the time that the readings cover if that is less.
    """
    pids = phase.pids if interval.pids is None else interval.pids
    # A process that joins others is a new job if they were doing nothing, as a notebook or the MPS daemon does.
    was_idle = phase.quiet_since is not None and not phase.was_spinning
    if pids != phase.pids and (phase.pids.isdisjoint(pids) or (was_idle and pids - phase.pids)):
        # A process can be listed late, so work on a GPU without a process was this job's already.
        well_since = None if phase.pids else phase.well_since
        came = first_phase(interval.end if well_since is None else well_since, pids, interval.vram_bytes, True)
        return replace(came, until=interval.end, well_since=well_since)
    works_well = interval.busy >= limits.gpu_waiting_utilization - figures.DIP_OF_A_FED_GPU and not interval.is_quiet
    phase = _working_well(phase, interval, in_view) if works_well else _stalled(phase, interval, in_view)
    if phase.steady_since is None:
        phase = _starting(phase, interval, start_up_proof_seconds(in_view), limits.idle_utilization)
    quiet_since = _since(phase.quiet_since, interval)
    if works_well and phase.was_spinning and interval.start - quiet_since >= in_view / 2:
        # The judged time restarts after a long barrier, which would pass for small kernels in the mean.
        phase = replace(phase, recovered_at=interval.start)
    spins = interval.is_quiet and interval.busy > limits.idle_utilization
    if spins and not phase.was_spinning:  # The idle time before a barrier is no part of the barrier.
        quiet_since = interval.start
    return replace(
        phase,
        until=interval.end,
        pids=pids,
        quiet_since=quiet_since if interval.is_quiet else None,
        was_spinning=spins,
    )


def start_up_proof_seconds(in_view: float) -> float:
    """Returns for how long kernels must keep coming to count as steps.

    That is about half a window, so that a job which is starved from its first step gets its cause within a window.
    """
    return max(min(in_view / 2, figures.LONGEST_PROOF_SECONDS), figures.WARM_UP_SECONDS)


def _since(earlier: float | None, interval: Interval) -> float:
    return interval.start if earlier is None else earlier


def _working_well(phase: Phase, interval: Interval, in_view: float) -> Phase:
    """Extends the stretch of working well, and marks the job as recovered once the stretch is long enough."""
    since = _since(phase.well_since, interval)
    ended, length = phase.usual_stretch
    # A job that stalls at regular intervals, as for checkpoints, has not recovered until its next stall is overdue.
    usual = length if ended >= interval.end - in_view else 0
    has_recovered = interval.end - since >= max(figures.RECOVERED_AFTER_SECONDS, usual / figures.MOST)
    return replace(
        phase, well_since=since, stalled_since=None, recovered_at=since if has_recovered else phase.recovered_at
    )


def _stalled(phase: Phase, interval: Interval, in_view: float) -> Phase:
    """Ends the stretch of working well, and remembers its length if it lay between two stalls."""
    usual = phase.usual_stretch
    if phase.well_since is not None and phase.steady_since is not None and phase.well_since > phase.steady_since:
        length = interval.start - phase.well_since
        if usual[0] < interval.end - in_view or length >= figures.MOST * usual[1]:
            usual = (interval.start, length)
    stalled_since = _since(phase.stalled_since, interval)
    return replace(phase, well_since=None, stalled_since=stalled_since, usual_stretch=usual)


def _starting(phase: Phase, interval: Interval, proof_seconds: float, idle_utilization: float) -> Phase:
    """Follows a job's start-up through one more interval, and sets `steady_since` once it is over.

    Start-up runs a few kernels too, to make weights or to tune. It is over once the job has worked well for a few
    seconds, or once kernels have kept coming for `proof_seconds` without VRAM use growing.
    """
    works = interval.busy > idle_utilization
    if works and not phase.was_seen_to_come and interval.start == phase.came_at:
        return replace(phase, steady_since=phase.came_at)  # The job was at work before gpuwhy looked.
    if phase.well_since is not None:
        if interval.end - phase.well_since >= min(proof_seconds, figures.STARTED_WELL_SECONDS):
            return replace(phase, steady_since=phase.well_since)
    elif (first := phase.first_work_at) is not None and phase.stirred_at - first >= proof_seconds:
        # This is asked one interval late, since the kernels may turn out to begin a stretch of working well.
        if phase.busy_seconds > idle_utilization * (phase.stirred_at - first):
            return replace(phase, steady_since=first)
        phase = replace(phase, first_work_at=None)
    if interval.vram_bytes > phase.vram_bytes * (1 + figures.VRAM_STEP):
        phase = replace(phase, vram_bytes=interval.vram_bytes, stirred_at=interval.end, first_work_at=None)
    if not works:
        has_died_down = interval.end - phase.stirred_at > 2 * proof_seconds
        return replace(phase, first_work_at=None) if has_died_down else phase
    if phase.first_work_at is None and phase.stirred_at == phase.came_at == interval.start:
        phase = replace(phase, first_work_at=interval.start)  # The job has worked from the moment that it came.
    if phase.first_work_at is None:
        return replace(phase, first_work_at=interval.end, stirred_at=interval.end, busy_seconds=0)
    return replace(phase, stirred_at=interval.end, busy_seconds=phase.busy_seconds + interval.busy * interval.seconds)
