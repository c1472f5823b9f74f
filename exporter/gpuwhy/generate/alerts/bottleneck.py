from collections.abc import Iterator

from gpuwhy.config import Config, Severity
from gpuwhy.generate.alerts.rule import GPU, PERCENT, Queries, Rule, number
from gpuwhy.model.verdict import Cause
from gpuwhy.quantities import format_duration, format_ratio

# The usual first step. The exporter's own action is finer, but as a label it would restart the hold time.
FIXES = {
    Cause.CPU_LOADER: "Add DataLoader workers, or make preprocessing cheaper.",
    Cause.CPU_MAIN: "Move preprocessing into workers, or use a larger batch or torch.compile.",
    Cause.CPU_QUOTA: "Raise or remove the job's CPU limit.",
    Cause.CPU_AFFINITY: "Give the job more cores.",
    Cause.CPU_CONTENTION: "Move the other CPU load away, or reserve cores for the job.",
    Cause.SWAP: "Free RAM or raise the job's memory limit, then turn swap off.",
    Cause.MEMORY_PRESSURE: "Raise the job's memory limit, or free RAM for the page cache.",
    Cause.STORAGE_READ: "Raise the job's I/O limit, pack small files into shards, or move the data to local NVMe.",
    Cause.STORAGE_WRITE: "Save checkpoints asynchronously or less often.",
    Cause.NETWORK: "Check the path and the peer, or cache the data set on local NVMe.",
    Cause.INTERCONNECT: "Check the RDMA and NVLink counters of the job's nodes.",
    Cause.THERMAL: "Check the GPU's cooling.",
    Cause.POWER: "Check the GPU's power limit and the power supplies.",
    Cause.PCIE: "Use pinned memory, and check the link's width and generation.",
    Cause.VRAM_BANDWIDTH: "Fuse kernels with torch.compile, or use smaller data types.",
    Cause.VRAM_CAPACITY: "Serve fewer or shorter requests at once, or add replicas.",
    Cause.SMALL_KERNELS: "Use a larger batch, or torch.compile.",
    Cause.NO_TENSOR_CORES: "Use mixed precision.",
    Cause.STRAGGLER: "Mend the cause of the slowest GPU of the job.",
    Cause.HANG: "Run py-spy dump on every rank, then restart the job.",
    Cause.APPLICATION: "Find the lock or the sleep with py-spy dump or a profiler.",
}
_MENDABLE = (
    Cause.SWAP,
    Cause.STORAGE_READ,
    Cause.STORAGE_WRITE,
    Cause.NETWORK,
    Cause.INTERCONNECT,
    Cause.THERMAL,
    Cause.POWER,
    Cause.PCIE,
    Cause.HANG,
)


_HELD_BACK, _SEVERE = "gpu_cause:gpuwhy_gpu_bottleneck:current", "gpu_cause:gpuwhy_gpu_lost_seconds:severe"


def records(config: Config) -> dict[str, str]:
    """The alerts use each twice, which would double the cost on a large fleet."""
    query, each_cause = Queries(config), "max by (job, instance, gpu, uuid, cause, subsystem)"
    held_back, lost = query.has_cause('subsystem!="none"'), query.lost_time(f'cause=~"{"|".join(_MENDABLE)}"')
    return {
        _HELD_BACK: f"{each_cause} ({held_back})",
        _SEVERE: f"{each_cause} ({lost} > {number(config.thresholds.severe_loss)})",
    }


def rules(config: Config) -> Iterator[Rule]:
    query, limit = Queries(config), config.thresholds.severe_loss
    yield Rule(
        name="GpuBottleneck",
        severity=Severity.WARNING,
        subsystem=None,
        conditions=(query.with_workload(query.recorded(_HELD_BACK)),),
        hold=config.alerts.cause_hold,
        summary="One cause keeps holding a GPU back.",
        description=f"{GPU} has been held back by {{{{ $labels.cause }}}}"
        f" for over {format_duration(config.alerts.cause_hold)}.",
        action=action_for(tuple(FIXES)),
    )
    yield Rule(
        name="GpuBottleneckSevere",
        severity=Severity.CRITICAL,
        subsystem=None,
        conditions=(query.with_workload(query.recorded(_SEVERE)),),
        hold=config.alerts.cause_hold,
        summary="A cause that can be mended takes much of a GPU's time.",
        description=f"{GPU} loses {PERCENT} of its time to {{{{ $labels.cause }}}}, above {format_ratio(limit)}.",
        action=action_for(_MENDABLE),
    )


def action_for(causes: tuple[Cause, ...]) -> str:
    branches = "".join(f'{{{{- if eq $labels.cause "{cause}" }}}}{FIXES[cause]}{{{{ end }}}}\n' for cause in causes)
    return branches.rstrip() + " `gpuwhy diagnose` on the node gives the evidence."
