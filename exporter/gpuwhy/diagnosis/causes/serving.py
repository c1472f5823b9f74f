"""An inference server's own queue tells a lack of traffic from a GPU that cannot keep up."""

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import kernels
from gpuwhy.diagnosis.evidence import Busy, CacheUse, Doing, NoRequests, Preemptions, Queue
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts


def queue(facts: GpuFacts) -> Queue | None:
    """The requests that usually wait in the GPU's server, if any do."""
    server = facts.work.server if facts.serves else None
    return (
        Queue(server.server, server.usual_queue) if server and server.usual_queue and server.usual_queue >= 1 else None
    )


def may_rest(facts: GpuFacts) -> bool:
    """For a server without a queue, waiting is normal."""
    return facts.serves and not queue(facts)


def no_traffic(case: Case) -> Finding | None:
    facts, server = case.facts, case.facts.work.server
    if facts.serves and server and not server.has_traffic and not facts.is_fed:
        return Finding(Cause.NO_WORK, (NoRequests(server.server),))
    # Some engines poll for requests on a whole core.
    is_polling = may_rest(facts) and case.has_stopped_working and case.holdup and case.holdup.doing is Doing.COMPUTING
    return Finding(Cause.NO_WORK, (Busy(facts.busy),), Confidence.LOW) if is_polling else None


def full_cache(facts: GpuFacts) -> Finding | None:
    server = facts.work.server
    if not facts.serves or not server or (use := server.usual_cache or 0) < facts.limits.cache_full:
        return None
    preemptions = server.preemptions_per_second or 0
    if not preemptions and not queue(facts):
        return None
    evidence = (CacheUse(server.server, use), *([Preemptions(preemptions)] if preemptions else []))
    return Finding(Cause.VRAM_CAPACITY, evidence, Confidence.HIGH if preemptions else Confidence.MEDIUM)


def cache_is_full(case: Case) -> Finding | None:
    """A full cache is the cause unless something holds the server's threads up."""
    return None if case.holdup else full_cache(case.facts)


def decodes(case: Case) -> Finding | None:
    """Decoding is memory-bound and its kernels are small. That matters only once requests have to wait."""
    usual = may_rest(case.facts) and (kernels.memory_bound(case) or kernels.small_kernels(case))
    return Finding(Cause.NONE, also=(usual,)) if usual else None


def queues_beside_a_free_gpu(case: Case) -> Finding | None:
    waiting = queue(case.facts)
    return (
        Finding(Cause.APPLICATION, (waiting, Busy(case.facts.busy)), Confidence.MEDIUM)
        if waiting and case.pipeline
        else None
    )
