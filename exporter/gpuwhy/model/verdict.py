from dataclasses import dataclass
from enum import StrEnum

from gpuwhy.model.workload import Workload


class Cause(StrEnum):
    """A cause's place is its public code, so new ones go last."""

    NONE = "none"
    IDLE = "idle"
    NO_WORK = "no_work"
    UNKNOWN = "unknown"
    CPU_LOADER = "cpu_loader"
    CPU_MAIN = "cpu_main"
    CPU_QUOTA = "cpu_quota"
    CPU_AFFINITY = "cpu_affinity"
    CPU_CONTENTION = "cpu_contention"
    SWAP = "swap"
    MEMORY_PRESSURE = "memory_pressure"
    STORAGE_READ = "storage_read"
    STORAGE_WRITE = "storage_write"
    NETWORK = "network"
    INTERCONNECT = "interconnect"
    THERMAL = "thermal"
    POWER = "power"
    PCIE = "pcie"
    VRAM_BANDWIDTH = "vram_bandwidth"
    VRAM_CAPACITY = "vram_capacity"
    SMALL_KERNELS = "small_kernels"
    NO_TENSOR_CORES = "no_tensor_cores"
    STRAGGLER = "straggler"
    HANG = "hang"
    APPLICATION = "application"

    @property
    def code(self) -> int:
        return _CODES[self]

    @property
    def subsystem(self) -> str:
        return _SUBSYSTEMS[self]


_CODES = {cause: code for code, cause in enumerate(Cause)}
_SUBSYSTEMS = {
    Cause(cause): subsystem
    for subsystem, causes in {
        "none": "none idle no_work unknown",
        "cpu": "cpu_loader cpu_main cpu_quota cpu_affinity cpu_contention",
        "memory": "swap memory_pressure",
        "storage": "storage_read storage_write",
        "network": "network interconnect",
        "gpu": "thermal power pcie vram_bandwidth vram_capacity small_kernels no_tensor_cores",
        "software": "straggler hang application",
    }.items()
    for cause in causes.split()
}


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"


@dataclass(frozen=True, kw_only=True)
class Finding:
    cause: Cause
    title: str
    evidence: tuple[str, ...] = ()
    action: str = ""
    confidence: Confidence = Confidence.HIGH
    also: tuple[str, ...] = ()
    ruled_out: tuple[str, ...] = ()
    blind_spots: tuple[str, ...] = ()
    wasted_ratio: float = 0
    """The share of the GPU's busy time that this cause wastes, where that can be measured."""
    settle_seconds: float | None = None
    """How long it must last to be believed, if not the usual time."""


@dataclass(frozen=True, kw_only=True)
class JobSummary:
    pid: int
    name: str
    workers: int
    time: dict[str, dict[str, float]]
    """For the `main` thread and the `workers`, the share of time by activity."""
    busiest_thread_ratio: float


@dataclass(frozen=True, kw_only=True)
class Verdict:
    gpu: int
    uuid: str
    model: str
    busy_ratio: float | None
    job: JobSummary | None
    finding: Finding
    workloads: tuple[Workload, ...] = ()

    @property
    def lost_ratio(self) -> float:
        if self.busy_ratio is None or self.finding.cause is Cause.NONE:
            return 0
        return 1 - self.busy_ratio * (1 - self.finding.wasted_ratio)
