"""Keeps what the verdict on a whole job needs of each rank: how its time went, and whether it makes progress."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.diagnosis.code import process_of
from gpuwhy.diagnosis.evidence import WaitsForNoResource
from gpuwhy.diagnosis.ledger import Entry
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model.account import Account, add_to
from gpuwhy.model.cause import CLOCKS, WAITS, Cause
from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record
from gpuwhy.model.ranks import Rank, RankPart, Stall, StallState
from gpuwhy.report.sentences import where
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.holders import Holder
from gpuwhy.text import printable


@dataclass(frozen=True, kw_only=True)
class StallMetrics(Record):
    prefix = "rank"
    state: Annotated[str, Label()]
    confidence: Annotated[str, Label()]
    line: Annotated[str, Label()] = ""
    stalled_seconds: Annotated[
        float,
        Gauge(
            "Time without progress, once that is `hang_after`: `waiting` in a collective, `idle`, `blocked`,"
            " `stopped` or `gone`. `line` is a checksum of where it stands, if stacks show that."
            " `confidence` is `high` if this proves a hang when all ranks have stalled."
        ),
    ]


@dataclass(frozen=True, kw_only=True)
class RankMetrics(Record):
    prefix = "rank"
    gpu: Annotated[int, Label()]
    workload: Annotated[str, Label()]
    user: Annotated[str, Label()]
    rank: Annotated[str, Label()]
    pid: Annotated[str, Label()]
    seconds_total: Annotated[
        Breakdown,
        Counter(
            "Its time that was `judged`, and of that: what it `lost`, for a reason of its `own`, at a `standstill` or"
            " to its `links`; and its GPU's `work`. Only for Slurm jobs, pods and launches across nodes.",
            by="part",
        ),
    ]
    world_size: Annotated[int | None, Gauge("How many ranks its launch has on all nodes, if that can be seen.")]
    stall: StallMetrics | None


@dataclass
class RankCounters:
    """Follows one job's ranks, one for each GPU. Times are times of day."""

    _seconds: dict[int, Breakdown] = field(default_factory=dict)
    _stalled: set[int] = field(default_factory=set)
    _hang_after: float = 0

    def hold(self, account: Account, holder: Holder, node: str, gpu: int, at: float) -> None:
        """Notes that the holder's rank was seen on this GPU. A new process replaces the GPU's earlier rank."""
        if not holder.processes:
            return
        rank = next((each for each in account.ranks if each.gpu == gpu and each.pid in holder.pids), None)
        if rank is None:
            rank = Rank(node=node, gpu=gpu, pid=holder.pids[0])
            account.ranks = [*(each for each in account.ranks if each.gpu != gpu), rank]
            self._seconds.pop(gpu, None)
        if placement := holder.placement:
            rank.rank, rank.world_size = placement.rank, placement.world_size
        rank.last_seen, rank.is_gone = max(rank.last_seen, at), False
        self._seconds.setdefault(gpu, {RankPart.JUDGED.value: 0})

    def book(self, entry: Entry, is_its_own: bool) -> Breakdown:
        """Adds an interval, and returns its parts. A verdict that is not the job's own tells nothing of its rank."""
        parts = rank_parts(entry) if is_its_own else {}
        if (totals := self._seconds.get(entry.interval.gpu.gpu)) is not None:
            add_to(totals, parts)
        return parts

    def watch(self, account: Account, facts: GpuFacts, verdict: Verdict, at: float) -> None:
        """Notes whether the rank on this GPU has gone, or has stalled. The verdict may be far ahead of the ledger."""
        gpu, self._hang_after = facts.gpu, facts.limits.hang_after
        if not (rank := next((each for each in account.ranks if each.gpu == gpu.gpu), None)):
            return
        if facts.is_up and gpu.processes is not None:
            rank.is_gone = rank.pid not in gpu.pids
        is_its_own = len(verdict.jobs) == 1 or process_of(verdict) == rank.pid
        seen = verdict.rank if is_its_own and not rank.is_gone else None
        if not seen or not seen.stall or seen.stalled_seconds < self._hang_after:
            self._stalled.discard(gpu.gpu)
            return
        start = max(at - seen.stalled_seconds, 0)
        stall = Stall(
            state=seen.stall.value, shows_a_hang=seen.shows_a_hang, start=start, end=at, hang_after=self._hang_after
        )
        if verdict.stands_at:
            stall.place = printable(where(verdict.stands_at.frame, verdict.stands_at.call))
            stall.line = seen.line
        elif rank.stall and gpu.gpu in self._stalled:
            # The same stall goes on without stacks, so it keeps the place at which it was seen.
            stall.place, stall.line = rank.stall.place, rank.stall.line
        rank.stall = stall
        self._stalled.add(gpu.gpu)

    def records(self, account: Account, now: float) -> list[RankMetrics]:
        return [
            RankMetrics(
                gpu=each.gpu,
                workload=account.workload,
                user=account.user,
                rank="" if each.rank is None else str(each.rank),
                pid=str(each.pid),
                seconds_total=dict(self._seconds[each.gpu]),
                world_size=None if each.is_gone else each.world_size,
                stall=self._stall(each, now),
            )
            for each in account.ranks
            if each.gpu in self._seconds
        ]

    def _stall(self, rank: Rank, now: float) -> StallMetrics | None:
        # When a job is cancelled at a barrier, one rank ends a moment before the others.
        if rank.is_gone and now - rank.last_seen >= self._hang_after:
            return StallMetrics(state=StallState.GONE, confidence="low", stalled_seconds=round(now - rank.last_seen))
        if not (stall := rank.stall) or rank.gpu not in self._stalled:
            return None
        confidence = "high" if stall.shows_a_hang else "low"
        return StallMetrics(
            state=stall.state, confidence=confidence, line=stall.line, stalled_seconds=round(stall.end - stall.start)
        )


def rank_parts(entry: Entry) -> Breakdown:
    """Splits an interval as `RankSummary` splits a window. A task that works by itself has only `judged` time."""
    interval, verdict, seconds = entry.interval, entry.verdict, entry.interval.seconds
    if (verdict.rank and not verdict.rank.is_in_step) or verdict.serves:
        return {RankPart.JUDGED.value: seconds}

    def lost_to(*causes: Cause) -> float:
        return sum(each for finding, each in entry.lost if finding.cause in causes)

    idle = seconds * (1 - interval.busy)
    # Under gloo, a rank's GPU idles while it waits.
    blocks = any(isinstance(each, WaitsForNoResource) for finding in verdict.findings for each in finding.evidence)
    own = max(idle + lost_to(*CLOCKS) - lost_to(*WAITS) * blocks, 0)
    standstill = seconds * interval.busy if interval.is_quiet else 0
    work = interval.activity.work if interval.activity else None
    parts = {
        RankPart.JUDGED: seconds,
        RankPart.OWN: own,
        RankPart.LOST: min(max(sum(each for _, each in entry.lost), own + standstill), seconds),
        RankPart.STANDSTILL: standstill,
        **({} if work is None else {RankPart.WORK: work * (seconds - lost_to(*CLOCKS))}),
        **({RankPart.LINKS: links} if (links := lost_to(Cause.INTERCONNECT)) else {}),
    }
    return {part.value: amount for part, amount in parts.items()}
