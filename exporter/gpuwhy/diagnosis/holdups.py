"""Finds the threads that limit a waiting GPU, and ranks what they spend their time on.

Only the job's own threads count. An average over the host, such as iowait, never makes a holdup.
"""

from dataclasses import replace

from gpuwhy.diagnosis.case import Holdup
from gpuwhy.diagnosis.causes import checkpoints, cpu, memory, serving
from gpuwhy.diagnosis.evidence import ThreadActivity
from gpuwhy.diagnosis.finding import Confidence
from gpuwhy.diagnosis.stages import FOR_OTHER_THREADS, WRITING, Pipeline, Stage, engagement
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts


def holdups(facts: GpuFacts, pipeline: Pipeline) -> list[Holdup]:
    """Returns the holdups with the one to blame first, or none if nothing takes enough of the threads' time.

    Saturated workers are the limit if the main thread waits for them. Otherwise the main thread is. Workers that are
    only partly busy are blamed, with less confidence, if the main thread has no holdup of its own.
    """
    main, workers = pipeline.main.usage, pipeline.workers if pipeline.waits_for_workers else None
    load = engagement(workers.usage) if workers else 0
    hands_over = main.waiting(*FOR_OTHER_THREADS)
    if workers and load >= figures.FULL and hands_over >= figures.NOTEWORTHY * pipeline.gap:
        return _ranked(facts, pipeline, workers, Confidence.HIGH)
    if of_main := _of_the_main_thread(facts, pipeline):
        return of_main
    is_waited_for = hands_over >= figures.ENOUGH_TO_BLAME * pipeline.gap
    least_load = figures.FULL if serving.may_rest(facts) else figures.MAJORITY if is_waited_for else figures.MOST
    if workers and load >= least_load:
        is_likely = is_waited_for and load >= figures.MOST
        return _ranked(facts, pipeline, workers, Confidence.MEDIUM if is_likely else Confidence.LOW)
    return []


def _of_the_main_thread(facts: GpuFacts, pipeline: Pipeline) -> list[Holdup]:
    """Returns the main thread's holdups, not counting the time in which it only spins for the GPU.

    It has none if its own work is unclear or too little, or if it is a server's that may just be short of requests.
    """
    own, least = pipeline.own_work, figures.ENOUGH_TO_BLAME * pipeline.gap
    is_full = engagement(pipeline.main.usage) >= figures.FULL
    if not own or engagement(own) < least or pipeline.awaits_requests or (serving.may_rest(facts) and not is_full):
        return []
    ranked = _ranked(facts, pipeline, replace(pipeline.main, usage=own), Confidence.HIGH, least)
    # Unless the thread is always on a CPU, its work cannot be told from spinning with certainty.
    if ranked and ranked[0].doing is ThreadActivity.COMPUTING and not is_full:
        ranked[0] = replace(ranked[0], confidence=ranked[0].confidence.at_most(Confidence.MEDIUM))
    return ranked


def _ranked(
    facts: GpuFacts, pipeline: Pipeline, stage: Stage, confidence: Confidence, least: float | None = None
) -> list[Holdup]:
    """Returns the stage's activities as holdups: the one to blame first, and then the other noteworthy ones by share.

    There are none unless the first takes the `least` share of the stage's time. A close rival lowers the confidence.
    """
    least, gap = figures.NOTEWORTHY if least is None else least, pipeline.gap
    shares = _time_by_use(facts, pipeline, stage)
    computing = shares.pop(ThreadActivity.COMPUTING)
    longest, second, *_ = sorted(shares, key=shares.__getitem__, reverse=True)
    # Some computing is always needed, so a wait is also named before longer computing if removing it would recover most
    # of the GPU's idle time.
    first = longest if shares[longest] >= max(least, min(computing, figures.MOST * gap)) else ThreadActivity.COMPUTING
    rival = shares[second if first is longest else longest]
    shares[ThreadActivity.COMPUTING] = computing
    if shares[first] < least or not shares[first]:
        return []
    if rival >= max(figures.MOST * shares[first], figures.NOTEWORTHY):
        confidence = confidence.at_most(Confidence.MEDIUM)
    others = [doing for doing, share in shares.items() if doing is not first and share >= figures.NOTEWORTHY]
    return [
        Holdup(
            pipeline=pipeline,
            stage=stage,
            doing=doing,
            share=shares[doing],
            explains=min(shares[doing] / gap, 1),
            confidence=confidence,
        )
        for doing in (first, *sorted(others, key=shares.__getitem__, reverse=True))
    ]


def _time_by_use(facts: GpuFacts, pipeline: Pipeline, stage: Stage) -> dict[ThreadActivity, float]:
    """Returns the stage's shares of time by activity, regrouped from the kernel's states into what a user can fix.

    Paging shows as disk waits plus time in the kernel, and saving as write waits plus computing, so each pair is
    merged. Waiting for a CPU behind the job's own threads counts as computing.
    """
    job, usage = pipeline.job, stage.usage
    computing, queued, writing, shares = usage.running, usage.queued, usage.waiting(*WRITING), {}
    reading = usage.waiting(Wait.READ, Wait.DISK, Wait.RECLAIM)
    if (paging := reading + usage.in_kernel) and (doing := memory.kind_of_paging(facts, job, stage, paging)):
        shares[doing], computing, reading = paging, computing - usage.in_kernel, 0
    if (serializing := min(checkpoints.serializing(facts, pipeline), computing) if stage.is_main else 0) > writing:
        shares[ThreadActivity.SAVING], computing, writing = serializing + writing, computing - serializing, 0
    if queued and cpu.crowds_itself(facts, job, stage):
        computing, queued = computing + queued, 0
    return shares | {
        ThreadActivity.READING: reading + usage.waiting(Wait.REMOTE_READ),
        ThreadActivity.WRITING: writing,
        ThreadActivity.ON_TCP: usage.waiting(Wait.SOCKET),
        ThreadActivity.QUEUED: queued,
        ThreadActivity.COMPUTING: computing,
    }
