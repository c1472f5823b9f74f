"""Adds the lines of code to a finding, and says whose stacks are worth sampling. It never changes the cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpuwhy.diagnosis import blame
from gpuwhy.diagnosis.case import Case, Rank
from gpuwhy.diagnosis.evidence import (
    BlindSpot,
    Evidence,
    GoesOnAlone,
    InCall,
    InPhase,
    MissingRank,
    RanksStandAt,
    StandsAt,
    Unseen,
    UnseenStacks,
)
from gpuwhy.diagnosis.finding import BlamedLine, Finding, SlowRank, Verdict
from gpuwhy.diagnosis.stages import Pipeline, Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Framework, Pattern
from gpuwhy.model.stacks import Frame, StackTarget
from gpuwhy.signals import figures
from gpuwhy.signals.places import Place, PlaceKind, StepPhase
from gpuwhy.signals.stacks import JobStacks, Shares

_MOST_PLACES = 5
# These are the kinds of places that each cause can blame, and `cpu_main` takes its own from `blame.host_work`. CPU
# limits, contention and a lack of memory are left out, since they stall a job wherever it happens to be.
_KINDS = {
    Cause.CPU_MAIN: (),
    Cause.CPU_LOADER: (
        *blame.COMPUTING,
        *blame.UNCLEAR,
        PlaceKind.MODEL,
        PlaceKind.SYNC,
        PlaceKind.REPEATED_SYNC,
        PlaceKind.COPY,
    ),
    Cause.STORAGE_READ: (PlaceKind.FILES,),
    Cause.STORAGE_WRITE: (PlaceKind.SAVE, PlaceKind.FILES),
    Cause.NETWORK: (PlaceKind.NETWORK,),
    Cause.PCIE: (PlaceKind.COPY, PlaceKind.SYNC),
    Cause.APPLICATION: (PlaceKind.SLEEP, PlaceKind.LOCK),
}
# These patterns narrow down the kinds that their cause can blame.
_FINER_KINDS = {
    Pattern.SLEEP: (PlaceKind.SLEEP,),
    Pattern.LOCK: (PlaceKind.LOCK,),
    Pattern.PAGEABLE_COPIES: (PlaceKind.COPY,),
}


def stack_targets(verdicts: Sequence[Verdict]) -> Iterator[StackTarget]:
    """Yields the processes that the verdicts blame, and all ranks of a job in which one rank waits for another."""
    waiting = {key for each in verdicts if _waits_for_a_rank(each.finding) for key in each.jobs}
    for verdict in verdicts:
        finding, pipeline = verdict.finding, verdict.pipeline
        if pipeline and _asks_for_stacks(finding, verdict.serves):
            pids = {each.pid for each in finding.stage.threads} if finding.stage else set()
            yield StackTarget(
                pid=pipeline.job.pid, workers=tuple(pids - {pipeline.job.pid}), gpu_busy=verdict.busy_ratio
            )
        elif (_waits_for_a_rank(finding) or waiting & verdict.jobs) and (pid := _process(verdict)):
            yield StackTarget(pid=pid, gpu_busy=verdict.busy_ratio)


def with_code(case: Case, finding: Finding) -> Finding:
    """Returns the finding with the blamed lines and the evidence from the job's stacks.

    If stacks are on and wanted but do not show the threads in question, it adds a blind spot that says why.
    """
    pipeline = case.pipeline
    if not pipeline or not (stacks := pipeline.job.stacks) or not _asks_for_stacks(finding, case.facts.serves):
        return finding
    stage = finding.stage or pipeline.main
    if not (shares := pipeline.places(stage)):
        return replace(finding, blind_spots=(*finding.blind_spots, _unseen(stacks)))
    blamed, evidence = _blamed(case, pipeline, stage, finding), list[Evidence]()
    lines = blame.by_line(blamed)
    if blamed:
        top = next(iter(lines))
        evidence += _call({place: share for place, share in blamed.items() if place.frame == top}, stage)
    elif finding.cause not in _KINDS and (place := _usual_place(shares)).frame:
        evidence.append(StandsAt(place.frame, place.call))
    if stacks.framework in (Framework.TRAINER, Framework.LIGHTNING):
        evidence += _phase(pipeline.places(pipeline.main), stacks.framework)
    least = figures.NOTEWORTHY * max(lines.values(), default=0)
    code = [BlamedLine(frame, share, stage.is_main) for frame, share in lines.items() if frame and share >= least]
    unread = [Unseen(BlindSpot.SOURCE)] if any(each.frame.source is None for each in code) else []
    return replace(
        finding,
        code=tuple(code[:_MOST_PLACES]),
        evidence=(*finding.evidence, *evidence),
        blind_spots=(*finding.blind_spots, *unread),
    )


def with_the_odd_rank(ranks: Sequence[Rank], finding: Finding) -> Finding:
    """Adds to a straggler or a hang where the job's ranks stand in their code, grouped by line.

    `ranks` begins with the GPU that the finding is about. The finding's `code` becomes that of the rank which this GPU
    waits for: the one that the evidence names, or else the only one that stands apart from all the others.
    """
    if not _waits_for_a_rank(finding):
        return finding
    groups: dict[tuple[Frame | None, Frame | None], list[int]] = defaultdict(list)
    code: dict[int, tuple[BlamedLine, ...]] = {}
    for rank in sorted(ranks, key=lambda each: each.facts.gpu.gpu):
        facts = rank.facts
        stacks = facts.stacks(_process(rank.alone))
        # Where a rank stood before the job stopped says nothing of the hang.
        since = facts.host.now - max(facts.quiet_seconds, facts.host.window_seconds)
        if shares := stacks.newest_since(0 if finding.cause is Cause.STRAGGLER else since) if stacks else None:
            place = _usual_place(shares)
            groups[place.frame, place.call].append(facts.gpu.gpu)
            own = (BlamedLine(place.frame, blame.by_line(shares)[place.frame], True),) if place.frame else ()
            code[facts.gpu.gpu] = own if finding.cause is not Cause.STRAGGLER or facts.is_fed else ()
        elif stacks and rank is ranks[0]:
            finding = replace(finding, blind_spots=(*finding.blind_spots, UnseenStacks(stacks.trouble)))
    by_size = sorted(groups.items(), key=lambda item: -len(item[1]))
    odd = _named_rank(finding)
    if odd is None and len(by_size) == 2 and len(by_size[0][1]) > len(by_size[1][1]) == 1:
        odd = by_size[1][1][0]
    stands_apart = len(groups) > 1 and [odd] in groups.values()
    slow = next((each.verdict.finding.code for each in finding.evidence if isinstance(each, SlowRank)), ())
    return replace(
        finding,
        evidence=(*finding.evidence, *(RanksStandAt(tuple(gpus), *where) for where, gpus in by_size)),
        code=slow or (code[odd] if odd is not None and stands_apart else ()),
    )


def _unseen(stacks: JobStacks) -> Evidence:
    """Returns the blind spot that says why the stacks do not show the threads in question."""
    return Unseen(BlindSpot.THREADS_IN_STACKS) if stacks.bursts and not stacks.trouble else UnseenStacks(stacks.trouble)


def _asks_for_stacks(finding: Finding, serves: bool) -> bool:
    """Returns whether lines of code can help to explain this finding."""
    if finding.cause in (Cause.UNKNOWN, Cause.NO_WORK):
        return bool(finding.stage) and not serves
    return finding.cause in _KINDS


def _waits_for_a_rank(finding: Finding) -> bool:
    return finding.cause in (Cause.STRAGGLER, Cause.HANG) or finding.may_become is Cause.HANG


def _process(verdict: Verdict) -> int | None:
    """Returns the pid of the GPU's watched process, or else the first pid that the driver lists."""
    return verdict.pipeline.job.pid if verdict.pipeline else next(iter(verdict.gpu.pids), None)


def _named_rank(finding: Finding) -> int | None:
    """Returns the index of the GPU that the finding's evidence names as the one being waited for."""
    for each in finding.evidence:
        if isinstance(each, SlowRank):
            return each.verdict.gpu.gpu
        if isinstance(each, GoesOnAlone | MissingRank):
            return each.other_gpu
    return None


def _blamed(case: Case, pipeline: Pipeline, stage: Stage, finding: Finding) -> Shares:
    """Returns the stage's places that fit the finding's cause, if they take enough time to be blamed."""
    shares, idle = pipeline.places(stage), pipeline.idle_in_stacks
    if finding.cause not in _KINDS:
        return {}
    kinds = _FINER_KINDS.get(finding.pattern) or _KINDS[finding.cause] if finding.pattern else _KINDS[finding.cause]
    if not stage.is_main:
        least = figures.MAJORITY * (case.holdup.share if case.holdup else 1)
        return blame.waits(shares, kinds, least, blame.without_a_hidden_wait(shares, None))
    if finding.cause is Cause.CPU_MAIN:
        return pipeline.host_work
    return blame.waits(shares, kinds, blame.least_to_blame(idle), blame.without_a_hidden_wait(shares, idle))


def _usual_place(shares: Shares) -> Place:
    """Returns the most sampled place on the most sampled line."""
    frame = next(iter(blame.by_line(shares)))
    return max((place for place in shares if place.frame == frame), key=shares.__getitem__)


def _call(shares: Shares, stage: Stage) -> list[Evidence]:
    """Returns evidence on the library call in which these places spend the most time, if there is one."""
    calls: dict[Frame | None, float] = defaultdict(float)
    for place, share in shares.items():
        calls[place.call] += share
    call = max(calls, key=calls.__getitem__)
    return [InCall(stage.is_main, call, calls[call])] if call else []


def _phase(main: Shares, framework: Framework) -> list[Evidence]:
    """Returns evidence on the phase of a step that takes the most time, if its share is noteworthy."""
    shares = {phase: sum(share for place, share in main.items() if place.phase is phase) for phase in StepPhase}
    phase = max(shares, key=shares.__getitem__)
    return [InPhase(framework, phase, shares[phase])] if shares[phase] >= figures.NOTEWORTHY else []
