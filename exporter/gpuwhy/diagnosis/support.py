"""Adds to a finding what else is known: supporting evidence, runners-up, what is ruled out, and blind spots.

It never changes the cause or the pattern.
"""

from dataclasses import replace

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import cpu, memory, reported, serving
from gpuwhy.diagnosis.evidence import Blindness, Evidence, Innocent, ThreadsSpend, Unseen
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import UNSEEN, Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile

_WORSE_ON_A_FAR_NODE = (Cause.CPU_LOADER, Cause.CPU_MAIN, Cause.CPU_AFFINITY, Cause.PCIE)


def completed(case: Case, finding: Finding, runners_up: list[Finding], beside: list[Finding]) -> Finding:
    facts, pipeline, holdup = case.facts, case.pipeline, case.holdup
    evidence, confidence = list(finding.evidence), finding.confidence
    ruled_out, blind_spots = finding.ruled_out, finding.blind_spots
    if pipeline and (any(isinstance(each, ThreadsSpend) for each in evidence) or finding.cause is Cause.CPU_LOADER):
        blind_spots += _blind_spots(pipeline.job)
        if holdup:
            confidence = confidence.at_most(holdup.confidence)
            ruled_out = _ruled_out(facts, holdup.stage, [each.cause for each in (finding, *runners_up)])
        elif finding.cause is Cause.APPLICATION:
            ruled_out = _ruled_out(facts, pipeline.main, [])
    else:
        runners_up = []
    report = reported.longest_phase(facts)
    if report and report not in evidence and finding.cause not in (Cause.NONE, Cause.NO_WORK):
        evidence.append(report)
        if finding.cause in reported.SUPPORTS[report.phase]:
            confidence = Confidence.MEDIUM if confidence is Confidence.LOW else Confidence.HIGH
    if (queue := serving.queue(facts)) and queue not in evidence and finding.cause is not Cause.VRAM_CAPACITY:
        evidence.append(queue)
    if finding.cause in _WORSE_ON_A_FAR_NODE and (far := cpu.far_numa_node(case)):
        evidence.append(far)
    others = [
        each for each in runners_up + beside if each.cause is not finding.cause and each.cause.subsystem != "none"
    ]
    return replace(
        finding,
        evidence=tuple(evidence),
        confidence=confidence,
        also=(*finding.also, *others),
        ruled_out=ruled_out,
        blind_spots=blind_spots,
    )


def _ruled_out(facts: GpuFacts, stage: Stage, suspected: list[Cause]) -> tuple[Evidence, ...]:
    """Only what could be seen can be ruled out."""
    is_unseen = stage.usage.waiting(*UNSEEN) >= figures.NOTEWORTHY
    swap = None if Cause.SWAP in suspected else memory.innocent_swap(facts)
    seen = [Innocent("cpu"), Innocent("storage", is_unseen), *([] if is_unseen else [Innocent("network")])]
    subsystems = {cause.subsystem for cause in suspected}
    return (*([swap] if swap else []), *(each for each in seen if each.subsystem not in subsystems))


def _blind_spots(job: JobProfile) -> tuple[Evidence, ...]:
    waits = {wait for thread in job.threads for wait, share in thread.usage.waits.items() if share > figures.NOTEWORTHY}
    spots = {
        Blindness.WAITS: Wait.HIDDEN in waits,
        Blindness.POLLED_DESCRIPTORS: Wait.POLL in waits and Wait.HIDDEN not in waits,
        Blindness.JOB_IO: job.total_rate(lambda each: each.read_calls) is None,
        Blindness.LIMITS: job.readings.latest.cgroup is None,
        Blindness.RUN_QUEUE: job.total_rate(lambda each: each.queued) is None,
    }
    return tuple(Unseen(what) for what, applies in spots.items() if applies)
