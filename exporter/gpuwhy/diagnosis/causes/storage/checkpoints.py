"""Recognizes a job that keeps its GPU waiting while it saves a checkpoint.

A save into the page cache is mostly CPU time, so it shows by its lines or by the bytes written.
"""

from dataclasses import replace

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import PlaceKind
from gpuwhy.diagnosis.evidence import CopiesFromTheGpu, Evidence, JobIo
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.part import Holdup
from gpuwhy.diagnosis.stages import Pipeline
from gpuwhy.model.cause import Cause
from gpuwhy.model.phase import Phase
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.shares import share_of


def serializing(facts: GpuFacts, pipeline: Pipeline, writing: float) -> float:
    """Returns the share of time that the main thread spends on a CPU to save. It waits for writes for `writing`."""
    if seen := share_of(pipeline.own_places, PlaceKind.SAVE):
        return max(seen - writing, 0)
    # A thread that waits for writes which cannot be counted is taken to write what it fetches from the GPU.
    unseen = _rate_from_gpu(facts) if writing >= figures.NOTEWORTHY else 0
    return (unseen if pipeline.write_rate is None else pipeline.write_rate) / figures.SAVED_BYTES_PER_SECOND


def saves(facts: GpuFacts, holdup: Holdup) -> Finding:
    written, fetched = holdup.pipeline.write_rate or 0, _rate_from_gpu(facts)
    copies = [CopiesFromTheGpu(fetched)] if fetched and fetched >= figures.MAJORITY * written else []
    # Without copies from the GPU or stacks that show a save, the loop may be writing something else.
    is_sure = (written and copies) or share_of(holdup.places, PlaceKind.SAVE)
    evidence: list[Evidence] = [holdup.evidence, *([JobIo("write", written)] if written else []), *copies]
    finding = holdup.finding(
        "saves", Cause.STORAGE_WRITE, *evidence, confidence=Confidence.HIGH if is_sure else Confidence.MEDIUM
    )
    return replace(finding, pattern=Pattern.CHECKPOINT, phase=Phase.SAVING)


def may_be_saving(facts: GpuFacts, pipeline: Pipeline, share: float) -> bool:
    """Returns whether the thread's writes cannot be seen, and saving what it fetches could take much of this share."""
    could_fill = _rate_from_gpu(facts) / figures.SAVED_BYTES_PER_SECOND >= figures.ENOUGH_TO_BLAME * share
    return could_fill and pipeline.write_rate is None and pipeline.main.usage.running >= figures.MAJORITY * share


def may_save(facts: GpuFacts, holdup: Holdup) -> Finding:
    return holdup.finding("saves", Cause.UNKNOWN, CopiesFromTheGpu(_rate_from_gpu(facts)), confidence=Confidence.LOW)


def _rate_from_gpu(facts: GpuFacts) -> float:
    """Returns the bytes a second that the GPU sends to the host, or 0 if it receives at least as much.

    Traffic to the GPU always causes some in the other direction, such as acknowledgements, which must not count.
    """
    rates = facts.activity.pcie_rates
    return rates.get("transmit", 0) if rates.get("transmit", 0) > rates.get("receive", 0) else 0
