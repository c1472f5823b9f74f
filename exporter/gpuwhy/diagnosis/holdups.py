"""Finds the threads that limit a waiting GPU, and ranks what they spend their time on. Host averages never vote."""

from dataclasses import replace

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Holdup
from gpuwhy.diagnosis.causes import cpu, memory, serving, storage
from gpuwhy.diagnosis.evidence import Doing
from gpuwhy.diagnosis.finding import Confidence
from gpuwhy.diagnosis.stages import FOR_OTHER_THREADS, WRITING, Pipeline, Stage, engagement
from gpuwhy.model.job import Wait
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile


def holdups(facts: GpuFacts, pipeline: Pipeline) -> list[Holdup]:
    """The one to blame comes first. The list is empty if nothing takes enough of the threads' time."""
    job, main, gap = pipeline.job, pipeline.main.usage, pipeline.gap
    may_rest = serving.may_rest(facts)
    # A main thread that only sleeps on a timer may be polling the workers' queue.
    waits_for_workers = main.waiting(*FOR_OTHER_THREADS, Wait.SLEEP) >= min(figures.LASTING * gap, figures.NOTEWORTHY)
    workers = pipeline.workers if waits_for_workers else None
    load = engagement(workers.usage) if workers else 0
    of_workers = _ranked(facts, job, workers, gap, figures.LEAST_OF_WORKERS) if workers and load >= figures.HALF else []

    own, of_main = pipeline.own_work, []
    if own and not pipeline.awaits_requests and (not may_rest or engagement(main) >= figures.FULL):
        of_main = _ranked(facts, job, replace(pipeline.main, usage=own), gap, figures.ENOUGH_TO_BLAME * gap)

    main_explains_all = own is not None and engagement(own) >= figures.NEARLY_ALL * gap
    if of_workers and load >= figures.SATURATED and not (of_main and main_explains_all and load < figures.NEVER_RESTS):
        is_handed_over = main.waiting(*FOR_OTHER_THREADS) >= figures.A_QUARTER * gap
        if is_handed_over or not of_main:
            return of_workers if is_handed_over else _at_most(Confidence.LOW, of_workers)
    if of_main:
        # A thread that waits for its GPU spins by default, which cannot be told from work with certainty.
        is_unsure = of_main[0].doing is Doing.COMPUTING and engagement(main) < figures.NEVER_RESTS
        return _at_most(Confidence.MEDIUM, of_main) if is_unsure else of_main
    if not may_rest and main.waiting(*FOR_OTHER_THREADS) >= figures.HALF * gap:
        return _at_most(Confidence.LOW, of_workers)
    return []


def _at_most(confidence: Confidence, found: list[Holdup]) -> list[Holdup]:
    return [replace(each, confidence=each.confidence.at_most(confidence)) for each in found]


def _ranked(facts: GpuFacts, job: JobProfile, stage: Stage, gap: float, least: float) -> list[Holdup]:
    if engagement(stage.usage) < least:
        return []
    shares = _time_by_use(facts, job, stage)
    computing = shares[Doing.COMPUTING]
    waits = sorted((doing for doing in shares if doing is not Doing.COMPUTING), key=lambda doing: -shares[doing])
    # Some computing is always needed, so a wait is named first if removing it would fill most of the gap.
    is_a_wait = shares[waits[0]] >= max(least, min(computing, figures.ALIKE * gap))
    if not is_a_wait and computing < least:
        return []
    first = waits[0] if is_a_wait else Doing.COMPUTING
    others = [
        doing for doing in (*waits, Doing.COMPUTING) if doing is not first and shares[doing] >= figures.NOTEWORTHY
    ]
    others.sort(key=lambda doing: -shares[doing])
    is_close = any(shares[doing] > figures.ALIKE * shares[first] for doing in others if doing is not Doing.COMPUTING)
    found = [Holdup(job=job, stage=stage, doing=doing, share=shares[doing]) for doing in (first, *others)]
    return _at_most(Confidence.MEDIUM, found) if is_close or shares[first] < figures.HALF * gap else found


def _time_by_use(facts: GpuFacts, job: JobProfile, stage: Stage) -> dict[Doing, float]:
    usage = stage.usage
    computing, queued, shares = usage.running, usage.queued, {}
    on_disk = usage.waiting(Wait.DISK)
    unseen_writes = on_disk if on_disk and storage.mostly_writes(facts, job, stage) else 0
    reading = usage.waiting(Wait.READ, Wait.DISK, Wait.RECLAIM) - unseen_writes
    if (paging := reading + usage.in_kernel) and (doing := memory.kind_of_paging(facts, job, stage, paging)):
        shares[doing], computing, reading = paging, computing - usage.in_kernel, 0
    if queued and cpu.crowds_itself(facts, job, stage):
        computing, queued = computing + queued, 0
    return shares | {
        Doing.READING: reading + usage.waiting(Wait.REMOTE_READ),
        Doing.WRITING: usage.waiting(*WRITING) + unseen_writes,
        Doing.ON_TCP: usage.waiting(Wait.SOCKET),
        Doing.QUEUED: queued,
        Doing.COMPUTING: computing,
    }
