"""Holds the rules for inference servers, whose queue tells a lack of traffic from a GPU that cannot keep up."""

from dataclasses import replace

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.causes import kernels
from gpuwhy.diagnosis.evidence import (
    Busy,
    CacheUse,
    FrontEnd,
    NoRequests,
    Preemptions,
    Queue,
    RequestSlots,
    SilentServer,
    ThreadActivity,
)
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts


def queue(facts: GpuFacts) -> Queue | None:
    """Returns evidence if requests usually wait in the GPU's server, which means a median queue of at least one."""
    server = facts.work.server if facts.serves else None
    return (
        Queue(server.server, server.usual_queue) if server and server.usual_queue and server.usual_queue >= 1 else None
    )


def may_rest(facts: GpuFacts) -> bool:
    """Returns whether the GPU serves inference and has no known queue, in which case idle time is normal."""
    return facts.serves and not queue(facts)


def no_traffic(case: Case) -> Finding | None:
    """Gives `no_work` if the GPU's server had no requests and the GPU is not fed.

    It also fires, with low confidence, if a server without a queue computes on the CPU while its GPU is unused.
    """
    facts, server = case.facts, case.facts.work.server
    if facts.serves and server and not server.has_traffic and not facts.is_fed:
        return Finding(Cause.NO_WORK, (NoRequests(server.server),))
    # Some engines poll for requests on a whole core.
    is_polling = (
        may_rest(facts) and case.has_stopped_working and case.holdup and case.holdup.doing is ThreadActivity.COMPUTING
    )
    return Finding(Cause.NO_WORK, (Busy(facts.busy),), Confidence.LOW) if is_polling else None


def full_cache(facts: GpuFacts) -> Finding | None:
    """Returns `vram_capacity` if the server's KV cache reaches `cache_full`, and it preempts or queues requests."""
    server = facts.work.server
    if not facts.serves or not server or (use := server.usual_cache or 0) < facts.limits.cache_full:
        return None
    preemptions = server.preemptions_per_second or 0
    if not preemptions and not queue(facts):
        return None
    evidence = (CacheUse(server.server, use), *([Preemptions(preemptions)] if preemptions else []))
    confidence = Confidence.HIGH if preemptions else Confidence.MEDIUM
    return Finding(Cause.VRAM_CAPACITY, evidence, confidence, Pattern.KV_CACHE_FULL)


def cache_is_full(case: Case) -> Finding | None:
    """Blames a full KV cache unless something holds the server's threads up, in which case the cache is a runner-up."""
    return None if case.holdup else full_cache(case.facts)


def decodes(case: Case) -> Finding | None:
    """Gives `none` for a server without a queue whose GPU is memory-bound or runs small kernels.

    Both are normal for decoding and matter only once requests have to wait, so they are kept as a runner-up.
    """
    usual = may_rest(case.facts) and (kernels.memory_bound(case) or kernels.small_kernels(case))
    return Finding(Cause.NONE, also=(usual,)) if usual else None


def _full_slots(facts: GpuFacts) -> RequestSlots | None:
    """Returns evidence if the number of running requests stays nearly constant while others wait.

    That points to a limit on the number of requests. A batch that is limited by tokens or by the cache varies in size.
    """
    running = facts.work.server.running_while_queued if facts.work.server else ()
    return RequestSlots(max(running)) if len(running) > 1 and min(running) >= figures.FULL * max(running) else None


def queues_for_a_busy_gpu(case: Case) -> Finding | None:
    """Fires if requests wait although the GPU is fed, and adds a pattern to the cause that its kernels give.

    The pattern is `slots_full` if the batch is at its limit while the GPU is memory-bound or runs small kernels, since
    such a GPU does a larger batch in nearly the same time. Otherwise it is `gpu_full`. FP32 math and a shared GPU are
    left to their own rules.
    """
    if not queue(case.facts):
        return None
    has_room = kernels.memory_bound(case) or kernels.small_kernels(case)
    if has_room and (slots := _full_slots(case.facts)):
        return replace(has_room, pattern=Pattern.SLOTS_FULL, evidence=(slots, *has_room.evidence))
    usual = has_room or kernels.fp32_math(case) or kernels.fed(case)
    if not usual or usual.cause is Cause.NO_TENSOR_CORES or usual.pattern is Pattern.SHARED_GPU:
        return None
    return replace(usual, pattern=Pattern.GPU_FULL)


def front_end_is_full(case: Case) -> Finding | None:
    """Gives `cpu_main` if the server's thread that takes the requests fills a core.

    Requests then wait before the engine has seen them, so the rule does not ask for a queue in the engine.
    """
    facts, server = case.facts, case.facts.work.server
    if not facts.serves or not server or (share := server.front_end_ratio or 0) < figures.FULL:
        return None
    return Finding(Cause.CPU_MAIN, (FrontEnd(server.server, share), Busy(facts.busy)), pattern=Pattern.FRONT_END)


def queues_beside_a_free_gpu(case: Case) -> Finding | None:
    """Gives `application` if requests wait although the GPU has idle time and no resource holds the threads up.

    The pattern is `slots_full` if the number of running requests is at a limit.
    """
    if not (waiting := queue(case.facts)) or not case.pipeline:
        return None
    slots, evidence = _full_slots(case.facts), (waiting, Busy(case.facts.busy))
    if slots:
        return Finding(Cause.APPLICATION, (slots, *evidence), pattern=Pattern.SLOTS_FULL)
    return Finding(Cause.APPLICATION, evidence, Confidence.MEDIUM)


def blind_spots(facts: GpuFacts) -> tuple[SilentServer, ...]:
    """Returns a blind spot if the GPU's server was found but gives no metrics."""
    server = facts.work.server
    return (SilentServer(server.server, server.engine, server.silence),) if server and server.silence else ()
