"""Sums up the ranks of a job on this node for `job.py`, and puts its answer into each rank's verdict."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gpuwhy.diagnosis import code, lines, links
from gpuwhy.diagnosis.evidence import Evidence, PortDown, RanksStandAt, UnseenStacks
from gpuwhy.diagnosis.finding import BlamedLine, Finding
from gpuwhy.diagnosis.job import RankSummary, judge_job
from gpuwhy.diagnosis.job import Wait as RankWait
from gpuwhy.diagnosis.stages import FOR_OTHER_THREADS
from gpuwhy.diagnosis.verdict import SlowRank, Verdict, ranked
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.pattern import Pattern
from gpuwhy.model.stacks import Frame
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.identity import JobId
from gpuwhy.signals.shares import by_line

Rank = tuple[GpuFacts, Verdict]
_CLOCKS = (Cause.THERMAL, Cause.POWER, Cause.CLOCK)


def in_their_jobs(everyone: Sequence[Rank]) -> Iterator[Callable[[], Verdict]]:
    """Yields for each rank a function that gives its final verdict. Each job is judged once."""

    jobs = [_judged_jobs(*each) for each in everyone]

    @cache
    def judged(members: tuple[int, ...]) -> list[RankWait | None]:
        summaries = [summary(*everyone[each], len(members) > 1) for each in members]
        return judge_job(summaries, everyone[0][0].limits.hang_after)

    def final(index: int) -> Verdict:
        facts, alone = everyone[index]
        members = [at for at, it in enumerate(everyone) if at == index or (it[0].is_up and jobs[at] & jobs[index])]
        ranks = [everyone[each] for each in members]
        pids = {pid for each, _ in everyone for it in each.holders if it.job in alone.jobs for pid in it.pids}
        is_ready = facts.is_up and facts.activity.seconds >= figures.WARM_UP_SECONDS
        wait = judged(tuple(members))[members.index(index)] if is_ready else None
        troubles = links.troubles(facts, len(ranks) > 1) if is_ready else []
        verdict = replace(alone, job_pids=tuple(sorted(pids)))
        if wait and wait.finding.cause is Cause.INTERCONNECT:
            return _waiting(facts, verdict, replace(wait.finding, evidence=(*wait.finding.evidence, *troubles)))
        verdict = replace(verdict, remarks=(*verdict.remarks, *((Cause.INTERCONNECT, each) for each in troubles)))
        return _waiting(facts, verdict, _with_the_odd_rank(facts, ranks, wait)) if wait else verdict

    return (partial(final, index) for index in range(len(everyone)))


def _judged_jobs(facts: GpuFacts, verdict: Verdict) -> frozenset[JobId]:
    """The verdict on a shared GPU tells of one job's process, which the other jobs must not read of."""
    pid = code.process_of(verdict) if len(verdict.jobs) > 1 else None
    return frozenset(each.job for each in facts.holders if pid in each.pids) if pid else verdict.jobs


def summary(facts: GpuFacts, verdict: Verdict, has_siblings: bool) -> RankSummary:
    pipeline, reports, activity = verdict.pipeline, facts.work.reports, facts.activity
    top, gap, units = verdict.finding, 1 - facts.busy, activity.units

    def waits(*kinds: Wait) -> float:
        return pipeline.main.usage.waiting(*kinds) if pipeline else 0

    # A rank that sleeps for most of its GPU's idle time is slow itself, even if it also blocks on a lock.
    asleep, for_others = waits(Wait.SLEEP), waits(*FOR_OTHER_THREADS)
    is_blocked = not facts.is_fed and _may_wait_for_a_rank(top) and for_others >= figures.MAJORITY * gap
    is_starved = not facts.is_fed and top.cause.subsystem != "none" and (asleep >= figures.MOST * gap or not is_blocked)
    throttles = [each for each in verdict.findings if each.cause in _CLOCKS]
    # SM activity is no measure of work, since a spinning kernel has it too.
    work = units["tensor"] + units["dram"] if {"tensor", "dram"} <= units.keys() else activity.memory
    troubles = links.troubles(facts, has_siblings)
    is_saving = any(each.report.is_checkpointing for each in reports)
    has_stalled = all(it.is_stalled or it.report.silent_seconds >= facts.limits.hang_after for it in reports)
    has_traffic = facts.work.server and facts.work.server.has_traffic
    return RankSummary(
        gpu=facts.gpu.gpu,
        pid=pipeline.job.pid if pipeline else None,
        busy=facts.busy,
        is_fed=facts.is_fed,
        cause=top.cause,
        confidence=top.confidence,
        lost_ratio=sum(map(verdict.share_of, (facts.is_fed and throttles) or verdict.findings)),
        is_slow=is_starved or bool(throttles),
        **_spin(facts, (throttles or [top])[0].cause),
        blocked=for_others if is_blocked else 0,
        may_wait_for_a_gpu=sum(verdict.share_of(each) for each in verdict.findings if _may_wait_for_a_gpu(each)),
        has_stacks=bool(pipeline and pipeline.own_places),
        is_stopped=waits(Wait.STOPPED) > figures.MAJORITY,
        intensity=work / facts.busy if work is not None and facts.busy else None,
        has_counters=bool(units),
        is_gapless=facts.busy >= figures.GAPLESS and not units.get("tensor"),
        quiet_seconds=facts.quiet_seconds,
        silent_seconds=min((each.report.silent_seconds for each in reports), default=None),
        has_stalled=bool(reports) and has_stalled and not is_saving,
        is_saving=is_saving,
        serves=None if not facts.serves else "requests" if has_traffic else "nothing",
        uses_links=facts.is_fed and links.is_in_use(facts),
        has_link_trouble=bool(troubles),
        has_link_errors=not all(isinstance(each, PortDown) for each in troubles),
    )


def _spin(facts: GpuFacts, cause: Cause) -> dict[str, Any]:
    """Returns the strongest sign that the GPU spins. Low power counts only on a GPU without SM counters."""
    if facts.is_fed and facts.quiet_seconds >= min(figures.QUIET_SECONDS, facts.activity.seconds):
        return {"spins": "without_work"}
    sm, draw = facts.activity.units.get("sm"), facts.activity.power_share
    if cause is Cause.SMALL_KERNELS:
        return {"spins": "on_few_sms", "spin_reading": sm}
    is_low = facts.is_fed and cause is Cause.NONE and sm is None and draw is not None and draw < figures.SPINNING_POWER
    return {"spins": "at_low_power", "spin_reading": draw} if is_low else {}


def _has_no_resource(finding: Finding) -> bool:
    is_own = finding.pattern not in (None, Pattern.LOCK)
    return finding.cause in (Cause.APPLICATION, Cause.UNKNOWN, Cause.NO_WORK) and not is_own


def _may_wait_for_a_rank(finding: Finding) -> bool:
    """A collective on the CPU sleeps between its polls."""
    return _has_no_resource(finding) or (finding.pattern is Pattern.SLEEP and not finding.code)


def _may_wait_for_a_gpu(finding: Finding) -> bool:
    is_a_spin = finding.cause is Cause.CPU_MAIN and finding.pattern in (None, Pattern.LAUNCH_OVERHEAD)
    return finding.pattern is Pattern.HOST_SYNC or (not finding.code and (is_a_spin or _has_no_resource(finding)))


def _waiting(facts: GpuFacts, verdict: Verdict, finding: Finding) -> Verdict:
    """Gives the wait the time of the findings that it explains. A resource's or a low clock's own loss stands."""
    is_explained = _may_wait_for_a_gpu if finding.rule == "takes_turns" else _may_wait_for_a_rank
    own = (it for it in verdict.findings if (it.cause in _CLOCKS if facts.is_fed else not is_explained(it)))
    kept = [] if finding.wasted_ratio == 1 or finding.may_become else list(own)
    finding = replace(
        finding,
        explains=finding.explains * max(1 - sum(each.explains for each in kept), 0),
        wasted_ratio=finding.wasted_ratio * (1 - sum(each.wasted_ratio for each in kept)),
    )
    # A hang is booked from its start.
    silent = min((each.report.silent_seconds for each in facts.work.reports), default=0)
    since = facts.host.now - max(silent, facts.quiet_seconds) - facts.host.window_seconds
    return replace(
        verdict,
        findings=tuple(ranked([finding, *kept], facts.busy)),
        minor=(),
        ruled_out=(),
        blind_spots=(*finding.blind_spots, *(verdict.blind_spots if kept else ())),
        open_since=since if finding.may_become else None,
    )


def _with_the_odd_rank(judged: GpuFacts, ranks: Sequence[Rank], wait: RankWait) -> Finding:
    """Adds where the ranks stand in their code, and the lines of the one that is waited for or alone stands apart."""
    finding, odd = wait
    evidence: list[Evidence] = [*finding.evidence]
    if not code.waits_for_a_rank(finding) or finding.rule == "takes_turns":
        return finding
    groups: dict[tuple[Frame | None, Frame | None], list[int]] = defaultdict(list)
    own: dict[int, tuple[BlamedLine, ...]] = {}
    for index, (facts, verdict) in enumerate(ranks):
        stacks, is_a_hang = facts.stacks(code.process_of(verdict)), finding.cause is not Cause.STRAGGLER
        # Where a rank stood before the job stopped says nothing of the hang.
        since = facts.host.now - max(facts.quiet_seconds, facts.host.window_seconds) if is_a_hang else 0
        if shares := stacks.newest_since(since) if stacks else None:
            place = lines.usual_place(shares)
            groups[place.frame, place.call].append(index)
            if place.frame and (is_a_hang or facts.is_fed):
                own[index] = (BlamedLine(place.frame, by_line(shares)[place.frame], True),)
        elif stacks and facts is judged:
            finding = replace(finding, blind_spots=(UnseenStacks(stacks.trouble),))
    by_size = sorted(groups.items(), key=lambda item: -len(item[1]))
    if odd is None and len(by_size) == 2 and len(by_size[0][1]) > len(by_size[1][1]) == 1:
        odd = by_size[1][1][0]
    blamed = own.get(odd, ()) if odd is not None and len(groups) > 1 and [odd] in groups.values() else ()
    if odd is not None and finding.rule == "waits_for_a_slow_rank":
        evidence.append(SlowRank(ranks[odd][1]))
        blamed = ranks[odd][1].finding.code or blamed
    evidence += [RanksStandAt(tuple(ranks[each][0].gpu.gpu for each in group), *at) for at, group in by_size]
    return replace(finding, evidence=tuple(evidence), code=blamed, blind_spots=() if blamed else finding.blind_spots)
