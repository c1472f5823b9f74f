"""A GPU that waits for other ranks looks busy. Whether for a sibling, for the fabric or for good is told apart here."""

from collections.abc import Sequence
from dataclasses import replace

from gpuwhy.diagnosis import interconnect
from gpuwhy.diagnosis.inside_gpu import HANG_ACTION
from gpuwhy.diagnosis.rank import Rank
from gpuwhy.model.cause import Cause
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.model.window import Window
from gpuwhy.text import percent
from gpuwhy.thresholds import Thresholds

_GAPLESS = 0.995


def across_ranks(rank: Rank, all_ranks: Sequence[Rank], window: Window, limits: Thresholds) -> Finding:
    keys = rank.work.job_keys
    siblings = [each for each in all_ranks if each is not rank and keys & each.work.job_keys]
    troubles = interconnect.troubles(rank, bool(siblings), window, limits) if rank.looks_busy else []
    finding = _straggler(rank, siblings) or _hang(rank, siblings, limits)
    if finding is None and troubles and (sign := rank.spinning()):
        return interconnect.finding(rank, sign, troubles)
    finding = finding or _undecided(rank, bool(siblings), window)
    also = tuple(f"{Cause.INTERCONNECT}: {each.evidence}" for each in troubles)
    return replace(finding, also=finding.also + also) if also else finding


def _straggler(rank: Rank, siblings: list[Rank]) -> Finding | None:
    slow = [each for each in siblings if each.holds_others_up()]
    slowest = max(slow, key=lambda each: each.verdict.lost_ratio, default=None)
    if slowest is None:
        return _behind_a_working_rank(rank, siblings)
    lost, gpu, its = slowest.verdict.lost_ratio, slowest.verdict.gpu, slowest.verdict.finding
    blocks = rank.blocking() if lost >= rank.verdict.lost_ratio / 2 else None
    sign = rank.spinning() or blocks or _does_no_more(rank, slowest)
    if sign is None:
        return None
    reported = slowest.work.reports and rank.work.reports and its.confidence is Confidence.HIGH
    return Finding(
        cause=Cause.STRAGGLER,
        title=f"it waits for GPU {gpu} of the same job",
        evidence=(sign, f"GPU {gpu} loses {percent(lost)} to {its.cause}: {its.title}"),
        action=f"mend GPU {gpu} first: {its.action}",
        confidence=Confidence.HIGH if reported else Confidence.MEDIUM,
        wasted_ratio=max(1 - (1 - lost) / (rank.verdict.busy_ratio or 1), 0) if rank.looks_busy else 0,
    )


def _does_no_more(rank: Rank, slowest: Rank) -> str | None:
    """Ranks in step do the same work. Independent tasks of one Slurm job do as much in each busy second instead."""
    own, theirs = rank.intensity(), slowest.intensity()
    if not rank.looks_busy or rank.holds_others_up() or own is None or not theirs:
        return None
    if own > theirs * (1 - slowest.verdict.lost_ratio / 2):
        return None
    return f"it looks busy, but does {percent(own / theirs)} as much in a busy second as GPU {slowest.verdict.gpu}"


def _behind_a_working_rank(rank: Rank, siblings: list[Rank]) -> Finding | None:
    """As when one rank evaluates or saves while the others stand at a barrier."""
    working = [each for each in siblings if _works(each)]
    if rank.cause is not Cause.HANG or not working:
        return None
    gpu = working[0].verdict.gpu
    return Finding(
        cause=Cause.STRAGGLER,
        title=f"it waits for GPU {gpu} of the same job",
        evidence=(rank.spinning() or "", f"GPU {gpu} goes on alone"),
        action=f"share what the rank on GPU {gpu} does alone, such as evaluation or saving, among all ranks",
        confidence=Confidence.MEDIUM,
        wasted_ratio=1,
    )


def _works(rank: Rank) -> bool:
    is_saving = any(each.report.is_checkpointing for each in rank.work.reports)
    return is_saving or (rank.looks_busy and not rank.spinning())


def _hang(rank: Rank, siblings: list[Rank], limits: Thresholds) -> Finding | None:
    reports = rank.work.reports
    has_stalled = bool(reports) and all(
        (each.is_stalled or each.report.silent_seconds >= limits.hang_after) and not each.report.is_checkpointing
        for each in reports
    )
    if reports and not has_stalled:
        return None
    stopped = [each for each in siblings if each.main_thread("stopped") > 0.5]
    if rank.looks_busy:
        # An evaluation reports no steps either, but leaves gaps or uses the tensor cores.
        only_spins = (rank.verdict.busy_ratio or 0) >= _GAPLESS and not rank.signals.tensor_activity_ratio
        sign = rank.spinning() if (has_stalled and only_spins) or rank.cause is Cause.HANG else None
    else:  # a lone job that idles may simply be done
        is_left_waiting = stopped or (
            has_stalled and siblings and all(each.cause is Cause.NO_WORK for each in siblings)
        )
        sign = rank.blocking() if rank.cause is Cause.NO_WORK and is_left_waiting else None
    if sign is None:
        return None

    silence = min((each.report.silent_seconds for each in reports), default=0)
    evidence = [sign, *([f"it has reported no step for {silence:.0f} s"] if reports else [])]
    action = HANG_ACTION
    # Of ranks that look busy beside one that idles, the idle one has not reached the collective.
    idle = [each for each in siblings if not each.looks_busy and each.verdict.job] if rank.looks_busy else []
    if (suspect := next(iter(stopped + idle), None)) and (job := suspect.verdict.job):
        state = "is stopped" if suspect in stopped else "has not reached the collective"
        evidence.append(f"process {job.pid} on GPU {suspect.verdict.gpu} {state}")
        action = f"see where it stands with `py-spy dump --pid {job.pid}`" + ", or send it SIGCONT" * (
            suspect in stopped
        )
    return Finding(
        cause=Cause.HANG,
        title="the job makes no progress",
        evidence=tuple(evidence),
        action=action,
        confidence=Confidence.HIGH if reports or stopped else rank.verdict.finding.confidence,
        wasted_ratio=1,
        settle_seconds=0 if silence >= limits.hang_after else limits.hang_after,
    )


def _undecided(rank: Rank, has_siblings: bool, window: Window) -> Finding:
    """The rank that it waits for may be on another node."""
    finding, sign = rank.verdict.finding, rank.spinning()
    if not sign or not (has_siblings or finding.cause is Cause.HANG or interconnect.is_in_use(rank, window)):
        return finding
    return Finding(
        cause=Cause.UNKNOWN,
        title="it either runs small kernels or waits for another rank",
        evidence=(sign,),
        action="compare the ranks on all nodes; torch.profiler shows the time in NCCL kernels",
        confidence=Confidence.LOW,
    )
