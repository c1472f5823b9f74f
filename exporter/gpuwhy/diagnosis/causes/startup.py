"""A job that has not yet begun steady work. `signals/phase.py` tells when it has."""

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.evidence import Evidence, NoStepsYet
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import engagement
from gpuwhy.model.cause import Cause


def starts(case: Case) -> Finding | None:
    """The job must show signs of getting ready. One that has only taken the GPU, or that serves already, does not."""
    facts, pipeline, phase = case.facts, case.pipeline, case.facts.phase
    if not phase or (seconds := facts.start_up_seconds) is None:
        return None
    if facts.work.server or (pipeline and pipeline.awaits_requests):
        return None
    stages = filter(None, (pipeline.main, pipeline.workers)) if pipeline else ()
    is_at_work = any(engagement(stage.usage) >= figures.LASTING for stage in stages)
    if not is_at_work and phase.until - phase.stirred_at > facts.proof_seconds:
        return None
    evidence: tuple[Evidence, ...] = (NoStepsYet(seconds), *([case.holdup.evidence] if case.holdup else []))
    # A job that was there before gpuwhy looked may have taken steps already.
    confidence = Confidence.HIGH if phase.was_seen_to_come else Confidence.MEDIUM
    return Finding(Cause.STARTING, evidence, confidence, open_since=phase.first_work_at)
