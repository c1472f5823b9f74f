"""Checks that each GPU has a NUMA node, and that a fast network adapter and the GPU's jobs are on that node.

An adapter's `numa_node` file is described in https://www.kernel.org/doc/Documentation/ABI/testing/sysfs-bus-pci.
"""

from collections.abc import Iterator, Mapping

from gpuwhy.model.rdma import Ports
from gpuwhy.sources.attribution.usage import cpus_by_node
from gpuwhy.sources.parsing import parse_count
from gpuwhy.sources.rdma.port import ACTIVE
from gpuwhy.text import percent
from gpuwhy.tuning.audit.machine import NO_GPU, Machine, numbers
from gpuwhy.tuning.audit.network import fast_links
from gpuwhy.tuning.check import Check, passed, unknown, warning

_MOSTLY = 0.5


def checks(machine: Machine) -> Iterator[Check]:
    nodes = cpus_by_node(machine.reader.roots)
    for name, check in (("NUMA: GPUs", _gpus), ("NUMA: adapters", _adapters), ("NUMA: jobs", _jobs)):
        if not machine.gpus:
            yield unknown(name, NO_GPU)
        else:
            yield check(name, machine) if len(nodes) > 1 else passed(name, "there is only one NUMA node")


def _gpus(name: str, machine: Machine) -> Check:
    if unplaced := [gpu for gpu in machine.gpus if gpu.numa_node is None]:
        detail = f"the firmware gives no node for GPU {numbers(unplaced)}, so no scheduler can place its jobs"
        return warning(name, detail, "enable NUMA in the firmware or the hypervisor; check with `nvidia-smi topo -m`")
    nodes = dict.fromkeys(gpu.numa_node for gpu in machine.gpus)
    placed = {node: [gpu for gpu in machine.gpus if gpu.numa_node == node] for node in nodes}
    return passed(name, "; ".join(f"node {node} has GPU {numbers(gpus)}" for node, gpus in placed.items()))


def _adapters(name: str, machine: Machine) -> Check:
    """Warns of GPUs whose NUMA node has no active RDMA adapter, or on a host without any, no fast network link."""
    ports, sysfs = machine.window.latest(Ports), machine.reader.roots.sysfs
    folders = [f"infiniband/{port.device}" for port in (ports.ports if ports else ()) if port.state == ACTIVE]
    folders = folders or [f"net/{link.device}" for link in fast_links(machine)]
    nodes = {parse_count(machine.reader.text(f"{sysfs}/class/{each}/device/numa_node") or "") for each in folders}
    placed = [gpu for gpu in machine.gpus if gpu.numa_node is not None]
    if not placed or not nodes - {None}:
        return unknown(name, "no fast adapter or no GPU has a known node")
    if far := [gpu for gpu in placed if gpu.numa_node not in nodes]:
        detail = f"GPU {numbers(far)} reach the network only across the CPUs' link"
        return warning(name, detail, f"add an adapter to node {far[0].numa_node}; `nvidia-smi topo -m` shows the paths")
    return passed(name, "each GPU has a fast adapter on its node")


def _jobs(name: str, machine: Machine) -> Check:
    """Warns of a job whose cores or memory lie mostly off its GPU's node, unless its GPUs span several nodes."""
    nodes = {gpu.uuid: gpu.numa_node for gpu in machine.gpus}

    def spans_nodes(pid: int) -> bool:
        return len({gpu.numa_node for gpu in machine.gpus if pid in gpu.pids}) > 1

    placed = [(job, job.usage.numa_local_ratio) for job in machine.jobs if job.usage and job.usage.numa_local_ratio]
    for job, local in placed:
        resource = _mostly_elsewhere(local)
        if resource and not any(map(spans_nodes, job.pids)):
            node, what = nodes.get(job.uuid), "allowed cores" if resource == "cpu" else "memory"
            detail = f"pid {job.pids[0]} has {percent(local[resource])} of its {what} on the node of GPU {job.gpu}"
            # numactl refuses to start a program on cores outside its cpuset.
            fix = f"give it cores on node {node}, then start it with `numactl --cpunodebind={node} --preferred={node}`"
            return warning(name, detail, fix)
    if not placed:
        return unknown(name, "no running job can be placed", "audit again while a job runs")
    return passed(name, "none lies mostly on another node than its GPU")


def _mostly_elsewhere(local_shares: Mapping[str, float]) -> str | None:
    """Returns `cpu` or `memory` if too small a share of it is on the GPU's node, and otherwise None."""
    if local_shares.get("cpu", 1) < _MOSTLY:
        return "cpu"
    # A cgroup's memory figure covers all of its ranks, so it is not used for a process that is bound to the GPU's node.
    if local_shares.get("cpu") == 1:
        return None
    return "memory" if local_shares.get("memory", 1) < _MOSTLY else None
