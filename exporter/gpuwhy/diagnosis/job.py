"""Judges a job from the summaries of its ranks: which of them only wait, and for whom.

A GPU that waits in an NCCL collective spins and looks busy, so only a comparison shows it. A summary holds plain values
alone, so that it can come from another process or node.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import BlindSpot, Evidence
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures


@dataclass(frozen=True, kw_only=True)
class RankSummary:
    gpu: int
    pid: int | None = None
    """It is None if the rank's threads are not watched."""
    busy: float
    is_fed: bool
    cause: Cause
    """This and the next two are the verdict on the rank by itself."""
    confidence: Confidence
    lost_ratio: float
    is_slow: bool = False
    """It is starved, or its clock is held down."""
    spins: Literal["without_work", "on_few_sms", "at_low_power"] | None = None
    """It looks busy and does little. `spin_reading` is then the share of its SMs, or of its power limit, in use."""
    spin_reading: float = 0
    blocked: float = 0
    """The GPU idles while the main thread waits for no resource for this share, as in a collective on the CPU."""
    may_wait_for_a_gpu: float = 0
    """For this share, the main thread seems to compute or rest, but may only wait for another GPU."""
    has_stacks: bool = False
    is_stopped: bool = False
    intensity: float | None = None
    """This measures the real work in each busy second."""
    has_counters: bool = False
    is_gapless: bool = False
    """It is never idle, and does no tensor math. An evaluation leaves gaps or uses the tensor cores."""
    quiet_seconds: float = 0
    silent_seconds: float | None = None
    """Its client has reported no step for this long. It is None without a client."""
    has_stalled: bool = False
    is_saving: bool = False
    serves: Literal["requests", "nothing"] | None = None
    uses_links: bool = False
    has_link_trouble: bool = False
    has_link_errors: bool = False

    def __post_init__(self) -> None:
        """JSON gives these back as plain strings."""
        vars(self).update(cause=Cause(self.cause), confidence=Confidence(self.confidence))


class Wait(NamedTuple):
    finding: Finding
    for_rank: int | None = None
    """This is the index of the summary that it waits for, if that is known."""


def judge_job(ranks: Sequence[RankSummary], hang_after: float) -> list[Wait | None]:
    """Returns for each rank what it waits for, or None if its own findings stand."""
    waits = []
    for index, rank in enumerate(ranks):
        siblings = {number: each for number, each in enumerate(ranks) if number != index}
        waits.append(
            _takes_turns(rank, list(siblings.values()))
            or _for_a_slow_rank(rank, siblings)
            or _for_a_lone_rank(rank, siblings)
            or _no_progress(rank, siblings, hang_after)
            or _in_a_collective(rank, bool(siblings))
        )
    return waits


def _spinning(rank: RankSummary) -> Evidence | None:
    if rank.spins == "without_work":
        return e.DoesNothing(rank.busy)
    return rank.spins and (e.EmptySms if rank.spins == "on_few_sms" else e.LowPower)(rank.busy, rank.spin_reading)


def _blocking(rank: RankSummary) -> Evidence | None:
    return e.WaitsForNoResource(rank.blocked) if rank.blocked else None


def _takes_turns(rank: RankSummary, siblings: Sequence[RankSummary]) -> Wait | None:
    """One process drives several GPUs, and the others are busy for as long as this one waits for no reason."""
    others = [each for each in siblings if rank.pid and each.pid == rank.pid and each.busy >= figures.NOTEWORTHY]
    elsewhere, waits = sum(each.busy for each in others), rank.may_wait_for_a_gpu
    if not others or rank.busy < figures.NOTEWORTHY or not figures.MOST * waits <= elsewhere <= waits / figures.FULL:
        return None
    evidence = (e.TakesTurns(tuple(sorted(each.gpu for each in (rank, *others))), rank.busy + elsewhere),)
    if not rank.has_stacks:  # GPUs that work at the same time, between bouts of host work, look the same.
        return Wait(Finding("takes_turns", Cause.UNKNOWN, evidence, Confidence.LOW))
    return Wait(Finding("takes_turns", Cause.STRAGGLER, evidence, Confidence.MEDIUM, Pattern.SPLIT_MODEL))


def _for_a_slow_rank(rank: RankSummary, siblings: dict[int, RankSummary]) -> Wait | None:
    """A sibling is slow, and this GPU spins, idles without a cause, or does less work in a busy second than it."""
    slow = [number for number, each in siblings.items() if each.is_slow and (each.pid != rank.pid or not rank.pid)]
    if not slow:
        return None
    slowest = siblings[number := max(slow, key=lambda each: siblings[each].lost_ratio)]
    # A sibling that loses far less time than this GPU cannot explain why this GPU idles.
    blocks = _blocking(rank) if slowest.lost_ratio >= figures.MAJORITY * rank.lost_ratio else None
    # Of two ranks that both sleep, the one that clearly blocks more waits for the other.
    blocks_more = slowest.cause is rank.cause and rank.blocked >= slowest.blocked + 2 * figures.SAMPLING_ERROR
    blocks = blocks if blocks_more or not rank.is_slow else None
    if not (sign := _spinning(rank) or blocks or _does_no_more(rank, slowest)):
        return None
    is_sure = None not in (slowest.silent_seconds, rank.silent_seconds) and slowest.confidence is Confidence.HIGH
    confidence = Confidence.HIGH if is_sure else Confidence.MEDIUM
    wasted = max(1 - (1 - slowest.lost_ratio) / rank.busy, 0) if rank.is_fed else 0
    return Wait(Finding("waits_for_a_slow_rank", Cause.STRAGGLER, (sign,), confidence, wasted_ratio=wasted), number)


def _does_no_more(rank: RankSummary, slowest: RankSummary) -> Evidence | None:
    """Ranks in lockstep do the same work, so the one that looks busier must spin for the difference.

    Independent tasks of one Slurm job do the same amount in each busy second instead.
    """
    if not rank.is_fed or rank.is_slow or rank.intensity is None or not slowest.intensity:
        return None
    ratio = rank.intensity / slowest.intensity
    return e.DoesLess(ratio, slowest.gpu) if ratio <= 1 - figures.MAJORITY * slowest.lost_ratio else None


def _for_a_lone_rank(rank: RankSummary, siblings: dict[int, RankSummary]) -> Wait | None:
    """This GPU only spins, as at a barrier, while a sibling works, saves a checkpoint or is still starting."""
    for number, each in siblings.items() if rank.spins == "without_work" else ():
        if each.is_saving or (not each.spins if each.is_fed else each.cause is Cause.STARTING):
            evidence = (e.DoesNothing(rank.busy), e.GoesOnAlone(each.gpu))
            finding = Finding("waits_for_a_lone_rank", Cause.STRAGGLER, evidence, Confidence.MEDIUM, wasted_ratio=1)
            return Wait(finding, number)
    return None


def _no_progress(rank: RankSummary, siblings: dict[int, RankSummary], hang_after: float) -> Wait | None:
    """Gives `hang` if the job has made no progress for `hang_after`, and `unknown` until then.

    A fed GPU must spin without any work, or without a gap while the reported steps have stopped. On an idle GPU, the
    main thread must block while a sibling is stopped, or while all siblings idle and the steps have stopped.
    """
    reports = rank.silent_seconds is not None
    # The ranks of a server may spin while they wait for its next request.
    if (reports and not rank.has_stalled) or rank.serves == "nothing":
        return None
    stopped = [number for number, each in siblings.items() if each.is_stopped]
    if rank.is_fed:
        sign = _spinning(rank) if rank.spins == "without_work" or (rank.has_stalled and rank.is_gapless) else None
    else:  # A job that idles on a single GPU may simply be done, so this case needs siblings.
        all_idle = siblings and all(each.cause is Cause.NO_WORK for each in siblings.values())
        sign = _blocking(rank) if rank.cause is Cause.NO_WORK and (stopped or (rank.has_stalled and all_idle)) else None
    if sign is None:
        return None
    evidence: list[Evidence] = [sign, *([e.NoSteps(rank.silent_seconds or 0)] if reports else [])]
    # If one rank idles while the others look busy, the idle one has not reached the collective.
    idle = [number for number, each in siblings.items() if rank.is_fed and not each.is_fed and each.pid]
    if (missing := next(iter(stopped + idle), None)) is not None:
        evidence.append(e.MissingRank(siblings[missing].pid or 0, siblings[missing].gpu, is_stopped=bool(stopped)))
    if (seconds := max(rank.silent_seconds or 0, rank.quiet_seconds)) < hang_after:
        evidence.append(e.NoWorkFor(seconds, hang_after))
        return Wait(Finding("no_progress", Cause.UNKNOWN, (*evidence,), Confidence.LOW, may_become=Cause.HANG), missing)
    # Without the GPU's profiling counters, the only signs of a hang are low power and idle VRAM.
    confidence = Confidence.HIGH if reports or stopped else Confidence.MEDIUM if rank.has_counters else Confidence.LOW
    return Wait(Finding("no_progress", Cause.HANG, (*evidence,), confidence, wasted_ratio=1, settle_seconds=0), missing)


def _in_a_collective(rank: RankSummary, has_siblings: bool) -> Wait | None:
    """The GPU seems to spin for no rank that is known here. Its links may be at fault, or a rank on another node."""
    if not (sign := _spinning(rank)):
        return None
    if rank.has_link_trouble:
        # Low power alone is a weak sign and measures no loss, and a port that is down may never have been in use.
        is_measured = rank.cause is Cause.SMALL_KERNELS and rank.has_link_errors
        confidence, wasted = (Confidence.MEDIUM, rank.lost_ratio / rank.busy) if is_measured else (Confidence.LOW, 0)
        finding = Finding("waits_for_the_fabric", Cause.INTERCONNECT, (sign,), confidence, explains=0)
        return Wait(replace(finding, wasted_ratio=wasted, blind_spots=(e.Unseen(BlindSpot.OTHER_NODES),)))
    # A job on a single GPU can have empty SMs or low power too, and so has a server that decodes on any number of them.
    if rank.spins == "without_work" or ((has_siblings or rank.uses_links) and not rank.serves):
        return Wait(Finding("may_wait_for_a_rank", Cause.UNKNOWN, (sign,), Confidence.LOW))
    return None
