"""A GPU that waits although no resource holds the job's threads up."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import serving
from gpuwhy.diagnosis.evidence import Doing, Evidence, OtherThreads, Spinners, ThreadsSpend
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import UNSEEN, Pipeline, engagement
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait

_RESTS = {
    Wait.REQUESTS: Doing.ON_REQUESTS,
    Wait.LOCK: Doing.ON_A_LOCK,
    Wait.SLEEP: Doing.SLEEPING,
    Wait.STOPPED: Doing.STOPPED,
    Wait.HANDOFF: Doing.ON_A_HANDOFF,
}


def nothing_to_do(case: Case) -> Finding | None:
    pipeline = case.pipeline
    if pipeline and pipeline.job.idle is not None and 1 - pipeline.gap <= case.facts.limits.idle_utilization:
        return Finding(Cause.NO_WORK, _rests(pipeline), Confidence.MEDIUM)
    return None


def light_load(case: Case) -> Finding | None:
    pipeline = case.pipeline
    if pipeline and not case.holdup and (pipeline.awaits_requests or serving.may_rest(case.facts)):
        return Finding(Cause.NONE, _rests(pipeline))
    return None


def unseen_waits(case: Case) -> Finding | None:
    if pipeline := case.pipeline:
        stages = filter(None, (pipeline.main, pipeline.workers))
        if max(stage.usage.waiting(*UNSEEN) for stage in stages) >= figures.A_QUARTER:
            return Finding(Cause.UNKNOWN, _rests(pipeline), Confidence.LOW)
    return None


def works_or_spins(case: Case) -> Finding | None:
    pipeline = case.pipeline
    return Finding(Cause.UNKNOWN, _rests(pipeline), Confidence.LOW) if pipeline and not pipeline.own_work else None


def rests_without_a_gpu(case: Case) -> Finding | None:
    pipeline = case.pipeline
    return Finding(Cause.UNKNOWN, _rests(pipeline), Confidence.LOW) if pipeline and pipeline.job.idle is None else None


def application_waits(case: Case) -> Finding | None:
    if pipeline := case.pipeline:
        return Finding(Cause.APPLICATION, _rests(pipeline), Confidence.LOW if pipeline.spinning else Confidence.MEDIUM)
    return None


def _rests(pipeline: Pipeline) -> tuple[Evidence, ...]:
    main = pipeline.main.usage
    waits = {doing: main.waiting(wait) for wait, doing in _RESTS.items()}
    return (
        ThreadsSpend(True, Doing.COMPUTING, main.running),
        *(ThreadsSpend(True, doing, share) for doing, share in waits.items() if share >= figures.NOTEWORTHY),
        *([OtherThreads(engagement(pipeline.workers.usage))] if pipeline.workers else []),
        *([Spinners(len(pipeline.spinning))] if pipeline.spinning else []),
    )
