"""Tells whether a GPU waits for a slower rank of its job, or hangs.

A GPU that waits in an NCCL collective spins and looks busy, so these rules compare it with its siblings.
"""

from gpuwhy.diagnosis.case import Rank, across_ranks
from gpuwhy.diagnosis.causes import interconnect
from gpuwhy.diagnosis.causes.ranks import blocking, holds_others_up, intensity, main_thread_waits, spinning
from gpuwhy.diagnosis.evidence import DoesLess, DoesNothing, Evidence, GoesOnAlone, MissingRank, NoSteps, NoWorkFor
from gpuwhy.diagnosis.finding import Confidence, Finding, SlowRank
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures


@across_ranks
def waits_for_a_slow_rank(rank: Rank, siblings: tuple[Rank, ...]) -> Finding | None:
    """Gives `straggler` if a sibling is starved or throttled, and this GPU shows a sign of waiting for it.

    The sign is that it spins, that it idles without a cause of its own, or that it does less work in a busy second than
    the sibling. The sibling that loses the most time is named, with its own verdict.
    """
    slowest = max(filter(holds_others_up, siblings), key=lambda each: each.alone.lost_ratio, default=None)
    if slowest is None:
        return None
    lost = slowest.alone.lost_ratio
    # A sibling that loses far less time than this GPU cannot explain why this GPU idles.
    blocks = blocking(rank) if lost >= figures.MAJORITY * rank.alone.lost_ratio else None
    if not (sign := spinning(rank) or blocks or _does_no_more(rank, slowest)):
        return None
    is_reported = slowest.facts.work.reports and rank.facts.work.reports
    return Finding(
        Cause.STRAGGLER,
        (sign, SlowRank(slowest.alone)),
        Confidence.HIGH if is_reported and slowest.alone.finding.confidence is Confidence.HIGH else Confidence.MEDIUM,
        wasted_ratio=max(1 - (1 - lost) / (rank.facts.busy or 1), 0) if rank.facts.is_fed else 0,
    )


@across_ranks
def waits_for_a_lone_rank(rank: Rank, siblings: tuple[Rank, ...]) -> Finding | None:
    """Gives `straggler` if this GPU only spins while a sibling works, saves a checkpoint or is still starting.

    This happens when one rank evaluates or saves while the others wait at a barrier.
    """
    if not isinstance(sign := spinning(rank), DoesNothing):
        return None
    alone = next((GoesOnAlone(each.facts.gpu.gpu) for each in siblings if _works(each)), None)
    return Finding(Cause.STRAGGLER, (sign, alone), Confidence.MEDIUM, wasted_ratio=1) if alone else None


@across_ranks
def no_progress(rank: Rank, siblings: tuple[Rank, ...]) -> Finding | None:
    """Gives `hang` if the job has made no progress for `hang_after`. Until then it gives `unknown`.

    A fed GPU must spin without any work, or spin without a gap while the job's reported steps have stopped. On an idle
    GPU, the main thread must wait on something like a lock while a sibling is stopped, or while all siblings idle and
    the steps have stopped. Steps that advance, a reported checkpoint and a server without requests rule out a hang.
    """
    facts, cause, reports = rank.facts, rank.alone.finding.cause, rank.facts.work.reports
    hang_after = facts.limits.hang_after
    has_stalled = bool(reports) and all(
        (each.is_stalled or each.report.silent_seconds >= hang_after) and not each.report.is_checkpointing
        for each in reports
    )
    # The ranks of a server may spin while they wait for its next request.
    has_nothing_to_do = facts.serves and not (facts.work.server and facts.work.server.has_traffic)
    if (reports and not has_stalled) or has_nothing_to_do:
        return None
    stopped = [each for each in siblings if main_thread_waits(each, Wait.STOPPED) > figures.MAJORITY]
    if facts.is_fed:
        # An evaluation reports no steps either, but leaves gaps or uses the tensor cores.
        only_spins = facts.busy >= figures.GAPLESS and not facts.activity.units.get("tensor")
        sign = spinning(rank)
        sign = sign if (has_stalled and only_spins) or isinstance(sign, DoesNothing) else None
    else:  # A job that idles on a single GPU may simply be done, so this case needs siblings.
        all_idle = siblings and all(each.alone.finding.cause is Cause.NO_WORK for each in siblings)
        sign = blocking(rank) if cause is Cause.NO_WORK and (stopped or (has_stalled and all_idle)) else None
    if sign is None:
        return None

    silence = min((each.report.silent_seconds for each in reports), default=0)
    evidence: list[Evidence] = [sign, *([NoSteps(silence)] if reports else [])]
    # If one rank idles while the others look busy, the idle one has not reached the collective.
    idle = [each for each in siblings if not each.facts.is_fed and each.alone.pipeline] if facts.is_fed else []
    if (missing := next(iter(stopped + idle), None)) and (pipeline := missing.alone.pipeline):
        evidence.append(MissingRank(pipeline.job.pid, missing.facts.gpu.gpu, is_stopped=bool(stopped)))
    seconds = max(silence, facts.quiet_seconds)
    if seconds < hang_after:
        evidence.append(NoWorkFor(seconds, hang_after))
        since = facts.host.now - seconds - facts.host.window_seconds
        return Finding(Cause.UNKNOWN, tuple(evidence), Confidence.LOW, open_since=since, may_become=Cause.HANG)
    # Without the GPU's profiling counters, the only signs of a hang are low power and idle VRAM.
    confidence = (
        Confidence.HIGH if reports or stopped else Confidence.MEDIUM if facts.activity.units else Confidence.LOW
    )
    return Finding(Cause.HANG, tuple(evidence), confidence, wasted_ratio=1, settle_seconds=0)


@across_ranks
def may_wait_for_a_rank(rank: Rank, siblings: tuple[Rank, ...]) -> Finding | None:
    """Gives `unknown` if the GPU seems to spin in a collective and no earlier rule has found out why.

    The rank that it waits for may be on another node. Empty SMs or low power count only if the GPU has siblings or
    traffic on NVLink or RDMA, since a job on a single GPU can show both.
    """
    sign = spinning(rank)
    if sign and (siblings or isinstance(sign, DoesNothing) or interconnect.is_in_use(rank.facts)):
        return Finding(Cause.UNKNOWN, (sign,), Confidence.LOW)
    return None


def _does_no_more(rank: Rank, slowest: Rank) -> Evidence | None:
    """Returns evidence if this fed GPU does clearly less work in a busy second than its slow sibling.

    Ranks in lockstep do the same work, so the one that looks busier must spin for the difference. Independent tasks of
    one Slurm job do the same amount in each busy second instead.
    """
    own, theirs = intensity(rank), intensity(slowest)
    if not rank.facts.is_fed or holds_others_up(rank) or own is None or not theirs:
        return None
    is_in_step = own <= theirs * (1 - figures.MAJORITY * slowest.alone.lost_ratio)
    return DoesLess(own / theirs, slowest.facts.gpu.gpu) if is_in_step else None


def _works(rank: Rank) -> bool:
    """Returns whether a rank makes progress: it computes, saves a checkpoint or is still starting."""
    is_saving = any(each.report.is_checkpointing for each in rank.facts.work.reports)
    gets_ready = rank.alone.finding.cause is Cause.STARTING and not rank.facts.is_fed
    return is_saving or gets_ready or (rank.facts.is_fed and not spinning(rank))
