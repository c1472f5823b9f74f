"""Defines the readings that say which users, jobs and pods are on each GPU."""

from dataclasses import dataclass, field, fields
from typing import Annotated

from gpuwhy.model.gpu import GpuId
from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record


@dataclass(frozen=True, kw_only=True)
class Owner(Record):
    user: Annotated[str, Label()] = ""
    hpc_job: Annotated[str, Label()] = ""
    workload_namespace: Annotated[str, Label()] = ""
    workload_pod: Annotated[str, Label()] = ""
    workload_container: Annotated[str, Label()] = ""

    @property
    def names(self) -> dict[str, str]:
        return {each.name: getattr(self, each.name) for each in fields(Owner)}


@dataclass(frozen=True, kw_only=True)
class HostMemory:
    """Holds a job's memory on one node, without the page cache."""

    used_bytes: int
    limit_bytes: int | None = None


@dataclass(frozen=True, kw_only=True)
class WorkloadUsage(Record):
    prefix = "gpu_workload"
    memory_used_bytes: Annotated[int | None, Gauge("VRAM that the workload holds on this GPU.")] = None
    cpu_seconds_total: Annotated[
        float | None,
        Counter("CPU time of its processes and their descendants. A process counts on one GPU only.", jitter=0.1),
    ] = None
    cpu_limit_cores: Annotated[float | None, Gauge("Its cgroup's CPU quota, for all of its GPUs together.")] = None
    cpu_periods_total: Annotated[int | None, Counter("Periods of that quota in which it ran.")] = None
    cpu_throttled_periods_total: Annotated[int | None, Counter("Periods in which that quota stopped it.")] = None
    shm_size_bytes: Annotated[
        int | None, Gauge("Size of its own /dev/shm, which loader workers pass batches through.")
    ] = None
    shm_used_bytes: Annotated[int | None, Gauge("Space in use in its own /dev/shm.")] = None
    numa_local_ratio: Annotated[
        Breakdown,
        Gauge("Share of its allowed `cpu`s and of its cgroup's `memory` on the GPU's NUMA node.", by="resource"),
    ] = field(default_factory=dict)
    pins_memory: bool | None = None
    """Is true if the kernel shows pinned memory (`VmPin`) for the workload, as it does for every user of RDMA."""
    host_memory: HostMemory | None = None
    """Is known only for a Slurm job, a pod or a container."""


@dataclass(frozen=True, kw_only=True)
class Placement:
    """Says where a process stands among the ranks of its launch."""

    is_rank: bool = True
    """Is false for a process that is seen to work by itself, such as one of a Slurm job's independent tasks."""
    rank: int | None = None
    world_size: int | None = None
    spans_nodes: bool = False
    has_cpu_collectives: bool = False
    """Is true if it has a gloo group, in whose collectives its GPU idles instead of spinning."""


@dataclass(frozen=True, kw_only=True)
class GpuProcess:
    pid: int
    name: str = ""
    started: int = 0
    """Is the start time in clock ticks since boot, which tells this process from a later one with the same pid."""
    age_seconds: float | None = None
    launch: str = ""
    """Holds a key that the ranks of one launch share, or is empty if the process is not known to be a rank."""
    placement: Placement | None = None
    """Is None if nothing shows whether the process is a rank."""
    variables: dict[str, int] = field(default_factory=dict, hash=False)
    """Holds the few numbers from its environment that advice depends on."""
    script: str = field(default="", metadata={"is_private": True})
    """Names the Python file or module that it runs. It comes from the command line, so no recording holds it."""


@dataclass(frozen=True, kw_only=True)
class SlurmJob:
    job: str
    """Holds Slurm's own number for the job."""
    array_task: str = ""
    """Holds the id that `squeue` shows instead for a task of an array, such as `4711_3`."""
    user: str = ""
    name: str = ""
    account: str = ""
    gpus: tuple[int, ...] = ()
    """Lists the job's GPUs on this node by Slurm's numbers. It is empty if there are none or they cannot be seen."""
    age_seconds: float | None = None
    has_cgroup: bool = False
    """Is true if the job has a cgroup on this node with a process in it."""


@dataclass(frozen=True, kw_only=True)
class SlurmJobs(Record):
    jobs: tuple[SlurmJob, ...]
    uses_cgroups: bool = False
    detects_gpus: bool = False
    """Is true if Slurm finds its GPUs through NVML. It then numbers them by their place on the PCI bus."""


@dataclass(frozen=True, kw_only=True)
class Workload(Owner, GpuId):
    """Holds what one owner runs on one GPU, or has allocated there without using it."""

    prefix = "gpu_workload"
    info: Annotated[int, Gauge("Who is on the GPU, or has it allocated. A shared GPU has several. Always 1.")] = 1
    processes: Annotated[int | None, Gauge("Its processes on this GPU; 0 where the GPU is allocated but unused.")] = (
        None
    )
    usage: WorkloadUsage | None = None
    mig_info: Annotated[Breakdown, Gauge("A MIG instance that it runs on. Always 1.", by="gpu_instance")] = field(
        default_factory=dict
    )
    pids: tuple[int, ...] = ()
    launches: tuple[str, ...] = ()
    """Holds the `GpuProcess.launch` keys of its ranks, which match them with the same launch's ranks on other GPUs."""
    engines: tuple[str, ...] = ()
    """Names the inference engines among the workload's processes."""
    members: tuple[GpuProcess, ...] = ()
    slurm: SlurmJob | None = None


@dataclass(frozen=True, kw_only=True)
class Workloads(Record):
    prefix = "gpu_workloads"
    workloads: tuple[Workload, ...]
    dropped_total: Annotated[int, Counter("Workloads left without series by `attribution.max_workloads`.")] = 0

    def on_gpu(self, uuid: str) -> tuple[Workload, ...]:
        return tuple(each for each in self.workloads if each.uuid == uuid)


@dataclass(frozen=True, kw_only=True)
class Allocation:
    device: str
    """Names the GPU by its UUID, its index or one of its aliases."""
    owner: Owner


@dataclass(frozen=True, kw_only=True)
class PodAllocations(Record):
    allocations: tuple[Allocation, ...]


@dataclass(frozen=True, kw_only=True)
class JobAllocations(Record):
    """Holds the GPUs that the files in the job mapping folder give to batch jobs."""

    allocations: tuple[Allocation, ...]
