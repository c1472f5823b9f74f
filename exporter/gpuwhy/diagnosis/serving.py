"""An inference server's own queue tells a lack of traffic from a GPU that cannot keep up."""

from dataclasses import replace

from gpuwhy.model.cause import Cause
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.inference import ServerSignals
from gpuwhy.text import percent
from gpuwhy.thresholds import Thresholds

# Decoding is memory-bound and its kernels are small. That matters only once requests have to wait.
_NORMAL_FOR_SERVING = (Cause.VRAM_BANDWIDTH, Cause.SMALL_KERNELS)


def has_queue(server: ServerSignals | None) -> bool:
    return server is not None and (server.usual_queue or 0) >= 1


def with_serving_causes(finding: Finding, busy: float, server: ServerSignals | None, limits: Thresholds) -> Finding:
    if server and not server.has_traffic and busy < limits.gpu_waiting_utilization:
        return Finding(
            cause=Cause.NO_WORK, title="the server has no traffic", evidence=(f"{server.server} has no request",)
        )
    if server and (full := _cache_is_full(server, limits)):
        if finding.cause.subsystem == "none" or finding.cause in (*_NORMAL_FOR_SERVING, Cause.APPLICATION):
            return full
        return replace(finding, also=(*finding.also, f"{full.cause}: {full.evidence[0]}"))
    if server and has_queue(server):
        return _with_queue(finding, server, waits=busy < limits.gpu_waiting_utilization)
    if finding.cause in _NORMAL_FOR_SERVING:
        also = (f"{finding.cause}: {finding.evidence[0]}",)
        return Finding(cause=Cause.NONE, title="the server keeps its GPU busy", also=also)
    # Some engines poll for requests on a whole core.
    if finding.cause is Cause.CPU_MAIN and busy <= limits.idle_utilization:
        return Finding(cause=Cause.NO_WORK, title="the server seems to have no traffic", confidence=Confidence.LOW)
    return finding


def _cache_is_full(server: ServerSignals, limits: Thresholds) -> Finding | None:
    preemptions = server.preemptions_per_second or 0
    if (server.usual_cache or 0) < limits.cache_full or not (preemptions or has_queue(server)):
        return None
    return Finding(
        cause=Cause.VRAM_CAPACITY,
        title="VRAM capacity: the KV cache is full",
        evidence=(
            f"the cache of {server.server} is {percent(server.usual_cache or 0)} full",
            f"{preemptions:.2g} requests a second are preempted, and {server.usual_queue or 0:.0f} wait",
        ),
        action="give the cache more room (an FP8 cache, quantized weights, a higher memory share), or add a replica",
        confidence=Confidence.HIGH if preemptions else Confidence.MEDIUM,
    )


def _with_queue(finding: Finding, server: ServerSignals, waits: bool) -> Finding:
    evidence = (*finding.evidence, f"{server.usual_queue:.0f} requests wait in {server.server}")
    if waits and finding.cause in (Cause.NONE, Cause.NO_WORK, Cause.APPLICATION):
        return replace(
            finding,
            cause=Cause.APPLICATION,
            title="requests queue while the GPU has room",
            evidence=evidence,
            action="raise the server's limit on requests or tokens in a batch, or add model instances",
        )
    return replace(finding, evidence=evidence)
