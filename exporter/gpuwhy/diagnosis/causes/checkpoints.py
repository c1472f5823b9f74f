"""Recognizes a job that keeps its GPU waiting while it saves a checkpoint.

A save into the page cache is mostly CPU time, so it shows by the bytes written rather than by waits for the disk.
"""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import reported
from gpuwhy.diagnosis.evidence import CopiesFromTheGpu, JobIo, ThreadActivity
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import WRITING, Pipeline
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.places import PlaceKind
from gpuwhy.signals.stacks import share_of


def saves(case: Case) -> Finding | None:
    """Blames a checkpoint if the main thread is held up by saving, or if the job reports enough time in checkpoints.

    The job's report counts only if no other resource is at fault. If the job's writes cannot be seen but much data
    comes from the GPU, the rule gives `unknown`, so that a possible save is not blamed on computing.
    """
    facts, holdup, gap = case.facts, case.holdup, 1 - case.facts.busy
    fetched = _fetched_from_the_gpu(facts)
    if holdup and holdup.doing is ThreadActivity.SAVING:
        written = write_rate(holdup.pipeline) or 0
        copies = [CopiesFromTheGpu(fetched)] if fetched and fetched >= figures.MAJORITY * written else []
        # Without copies from the GPU or stacks that show a save, the loop may be writing something else.
        confidence = Confidence.HIGH if copies or _seen_saving(holdup.pipeline) else Confidence.MEDIUM
        evidence = (*([JobIo("write", written)] if written else []), *copies)
        return holdup.finding(Cause.STORAGE_WRITE, *evidence, pattern=Pattern.CHECKPOINT, confidence=confidence)
    if not case.blames_no_resource:
        return None
    if report := reported.phase(facts, "checkpoint"):
        return Finding(
            Cause.STORAGE_WRITE, (report,), Confidence.MEDIUM, Pattern.CHECKPOINT, explains=report.share / gap
        )
    # If the job's writes cannot be seen, a thread that fetches this much from the GPU may be saving or processing it.
    could_fill_the_gap = fetched / figures.SAVED_BYTES_PER_SECOND >= figures.ENOUGH_TO_BLAME * gap
    if holdup and could_fill_the_gap and write_rate(holdup.pipeline) is None and not holdup.pipeline.host_work:
        return holdup.finding(Cause.UNKNOWN, CopiesFromTheGpu(fetched), confidence=Confidence.LOW)
    return None


def serializing(facts: GpuFacts, pipeline: Pipeline) -> float:
    """Returns the share of the main thread's time that it spends on a CPU to save, weighted like its other shares.

    It is the larger of two estimates: one from the rate of the thread's writes, and one from its stacks.
    """
    if facts.is_fed:
        return 0
    share = (write_rate(pipeline) or 0) / figures.SAVED_BYTES_PER_SECOND
    return max(share * pipeline.gap / (1 - facts.busy), _seen_saving(pipeline) - pipeline.main.usage.waiting(*WRITING))


def _seen_saving(pipeline: Pipeline) -> float:
    """Returns the share of the main thread's time that its stacks blame on calls that save."""
    return share_of(pipeline.host_work, PlaceKind.SAVE)


def write_rate(pipeline: Pipeline) -> float | None:
    """Returns the bytes a second that the main thread writes to files, or None if its I/O cannot be seen."""
    return pipeline.main.threads[0].rate(lambda each: each.disk_write_bytes)


def _fetched_from_the_gpu(facts: GpuFacts) -> float:
    """Returns the bytes a second that the GPU sends to the host, or 0 if it receives at least as much.

    Traffic to the GPU always causes some in the other direction, such as acknowledgements, which must not count.
    """
    rates = facts.activity.pcie_rates
    return rates.get("transmit", 0) if rates.get("transmit", 0) > rates.get("receive", 0) else 0
