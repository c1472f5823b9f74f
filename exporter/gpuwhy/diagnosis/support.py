"""Adds to a finding what else is known: more evidence, runners-up, what is ruled out, and what cannot be seen.

It also adjusts the confidence. It never changes the cause or the pattern.
"""

from collections.abc import Iterable
from dataclasses import replace

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import cpu, memory, presence, reported, serving
from gpuwhy.diagnosis.evidence import BlindSpot, Evidence, NotWaitedFor, Unseen
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import UNSEEN, Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile

_WORSE_ON_A_FAR_NODE = (Cause.CPU_LOADER, Cause.CPU_MAIN, Cause.CPU_AFFINITY, Cause.PCIE)


def completed(case: Case, finding: Finding, runners_up: Iterable[Finding | None]) -> Finding:
    """Returns the finding with its supporting evidence, runners-up, ruled-out resources and blind spots.

    A matching report from the job raises the confidence by one step. A finding that explains only a lesser part of the
    GPU's idle time is then limited to medium confidence.
    """
    facts, cause = case.facts, finding.cause
    also = {each.cause: each for each in runners_up if each and each.cause not in (cause, Cause.NONE)}
    more: list[Evidence | None] = [
        serving.queue(facts),
        cpu.far_numa_node(case) if cause in _WORSE_ON_A_FAR_NODE else None,
    ]
    confidence, explains = finding.confidence, min(finding.explains, 1)
    if (report := reported.support_for(facts, cause)) and report not in finding.evidence:
        more.insert(0, report)
        confidence = Confidence.MEDIUM if confidence is Confidence.LOW else Confidence.HIGH
    if 0 < explains < figures.MOST:
        confidence = confidence.at_most(Confidence.MEDIUM)
    ruled_out: tuple[Evidence, ...] = ()
    blind_spots: tuple[Evidence, ...] = ()
    if finding.stage and case.pipeline:
        blind_spots = _blind_spots(case.pipeline.job)
        ruled_out = _ruled_out(facts, finding.stage, {cause, *also}) if cause.subsystem != "none" else ()
    of_the_work = (*presence.blind_spots(facts), *serving.blind_spots(facts), *reported.blind_spots(facts))
    return replace(
        finding,
        evidence=(*finding.evidence, *(each for each in more if each and each not in finding.evidence)),
        confidence=confidence,
        explains=explains,
        also=(*finding.also, *also.values()),
        ruled_out=ruled_out,
        blind_spots=(
            *finding.blind_spots,
            *(each for each in of_the_work if each not in finding.blind_spots),
            *blind_spots,
        ),
    )


def _ruled_out(facts: GpuFacts, stage: Stage, suspected: set[Cause]) -> tuple[Evidence, ...]:
    """Returns the resources that the stage was seen not to wait for, apart from the suspected ones.

    Waits that cannot be seen may be for the network or a remote mount, so those are not ruled out beside them.
    """
    is_unseen = stage.usage.waiting(*UNSEEN) >= figures.NOTEWORTHY
    swap = None if Cause.SWAP in suspected else memory.inactive_swap(facts)
    seen = [NotWaitedFor("cpu"), NotWaitedFor("storage", is_unseen), *([] if is_unseen else [NotWaitedFor("network")])]
    subsystems = {cause.subsystem for cause in suspected}
    return (*([swap] if swap else []), *(each for each in seen if each.subsystem not in subsystems))


def _blind_spots(job: JobProfile) -> tuple[Evidence, ...]:
    """Returns what could not be seen of the job's waits, I/O and limits."""
    waits = {wait for thread in job.threads for wait, share in thread.usage.waits.items() if share > figures.NOTEWORTHY}
    is_denied = job.total_rate(lambda each: each.read_calls) is None
    spots = {
        BlindSpot.WAITS if is_denied else BlindSpot.KERNEL_WAITS: Wait.HIDDEN in waits,
        BlindSpot.POLLED_DESCRIPTORS: Wait.POLL in waits and Wait.HIDDEN not in waits,
        BlindSpot.JOB_IO: is_denied,
        BlindSpot.LIMITS: job.readings.latest.cgroup is None,
        BlindSpot.RUN_QUEUE: job.total_rate(lambda each: each.queued) is None,
    }
    return tuple(Unseen(what) for what, applies in spots.items() if applies)
