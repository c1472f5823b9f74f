"""Explains the time of an inference server, whose queue tells a lack of traffic from one that cannot keep up."""

from dataclasses import replace

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis.evidence import Busy, CacheUse, Evidence, FrontEnd, Preemptions, Queue, RequestSlots
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.part import Holdup, Part
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts


def has_a_full_front_end(facts: GpuFacts) -> bool:
    """Returns whether the server's thread that takes the requests fills a core."""
    return bool(facts.serves and facts.work.server and (facts.work.server.front_end_ratio or 0) >= figures.FULL)


def front_end_is_full(facts: GpuFacts, part: Part) -> Finding:
    server = facts.work.server
    assert server
    evidence = FrontEnd(server.server, server.front_end_ratio or 0), Busy(facts.busy)
    return part.finding("front_end_is_full", Cause.CPU_MAIN, *evidence, pattern=Pattern.FRONT_END)


def serves(facts: GpuFacts, part: Part) -> Finding:
    """Explains time in which no resource of the host holds the server up."""
    server = facts.work.server
    if server and facts.has_a_full_cache:
        preemptions = server.preemptions_per_second
        evidence: list[Evidence] = [CacheUse(server.server, server.usual_cache or 0)]
        evidence += [Preemptions(preemptions)] if preemptions else []
        finding = part.finding("cache_is_full", Cause.VRAM_CAPACITY, *evidence, pattern=Pattern.KV_CACHE_FULL)
        return finding if preemptions else replace(finding, confidence=Confidence.MEDIUM)
    if not server or not facts.queue:
        threads = part.thread_evidence if isinstance(part, Holdup) else ()
        return part.finding("light_load", Cause.NONE, *threads, pattern=Pattern.LIGHT_LOAD)
    evidence = [Queue(server.server, facts.queue), Busy(facts.busy)]
    if server.slots:
        slots = RequestSlots(server.slots)
        return part.finding("queues_beside_a_free_gpu", Cause.APPLICATION, slots, *evidence, pattern=Pattern.SLOTS_FULL)
    return part.finding("queues_beside_a_free_gpu", Cause.APPLICATION, *evidence, confidence=Confidence.MEDIUM)
