"""NUMA placement. It slows copies and preprocessing but never stops them, so it is evidence and no cause."""

from collections.abc import Iterable
from dataclasses import replace

from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.verdict import Finding
from gpuwhy.model.workload import Workload
from gpuwhy.text import percent

_AFFECTED = (Cause.CPU_LOADER, Cause.CPU_MAIN, Cause.CPU_AFFINITY, Cause.PCIE)
_FAR_MEMORY = 0.1


def with_placement(finding: Finding, gpu: Gpu, workloads: Iterable[Workload], pid: int | None) -> Finding:
    usage = next((each.usage for each in workloads if pid in each.pids), None)
    if usage is None or finding.cause not in _AFFECTED:
        return finding
    node, local = gpu.numa_node, usage.numa_local_ratio
    if local.get("cpu") == 0:
        evidence = f"the GPU is on NUMA node {node}, and the job may run only on other nodes"
    elif local.get("memory", 1) < _FAR_MEMORY:
        evidence = f"the GPU is on NUMA node {node}, which holds {percent(local['memory'])} of the job's memory"
    else:
        return finding
    advice = f"NUMA: start it with `numactl --cpunodebind={node} --preferred={node}`"
    return replace(finding, evidence=(*finding.evidence, evidence), also=(*finding.also, advice))
