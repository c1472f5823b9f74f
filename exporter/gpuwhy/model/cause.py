"""Lists the causes of lost GPU time, and how each is shown."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    """Names why a GPU waits or is slow. A cause's position is its public code, so new causes go last."""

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
    CLOCK = "clock"
    STARTING = "starting"
    COLLECTIVE = "collective"

    @property
    def code(self) -> int:
        return _CODES[self]

    @property
    def subsystem(self) -> str:
        return _TRAITS[self].subsystem

    @property
    def meaning(self) -> str:
        return _TRAITS[self].meaning


class _Traits(NamedTuple):
    words: str
    subsystem: str
    colour: str
    """Is used wherever the cause is drawn. The hue stands for the subsystem, and the shade for the cause."""
    meaning: str


_TRAITS = {
    Cause.NONE: _Traits("no bottleneck", "none", "#56A64B", "The GPU is fed, or it serves a light load."),
    Cause.IDLE: _Traits("allocated, but no process on the GPU", "none", "#6E7079", "No process uses the GPU."),
    Cause.NO_WORK: _Traits(
        "a process that is paused or has no work", "none", "#9A9CA5", "A process holds the GPU but gives it no work."
    ),
    Cause.UNKNOWN: _Traits(
        "a cause that gpuwhy could not tell",
        "none",
        "#B9B2A0",
        "It is too early to tell, or the evidence is missing or ambiguous.",
    ),
    Cause.STARTING: _Traits(
        "starting up", "none", "#7F9CB5", "The job is still importing, loading weights or compiling."
    ),
    Cause.CPU_LOADER: _Traits(
        "the data loader's CPU work", "cpu", "#FF9830", "The GPU waits while the data loader's workers compute."
    ),
    Cause.CPU_MAIN: _Traits(
        "the main thread's CPU work", "cpu", "#FFC27A", "The GPU waits while the main thread computes."
    ),
    Cause.CPU_QUOTA: _Traits("the job's CPU quota", "cpu", "#E0660B", "The job's cgroup throttles its CPU time."),
    Cause.CPU_AFFINITY: _Traits(
        "too few CPU cores", "cpu", "#B35900", "The job is confined to a few full cores while others are idle."
    ),
    Cause.CPU_CONTENTION: _Traits(
        "other processes on its CPUs", "cpu", "#D9A066", "Other processes crowd the job off its cores."
    ),
    Cause.SWAP: _Traits("swapping", "memory", "#E0B400", "The job waits for pages to be swapped in."),
    Cause.MEMORY_PRESSURE: _Traits(
        "too little RAM", "memory", "#A68A00", "The job waits for memory to be reclaimed, or rereads evicted pages."
    ),
    Cause.STORAGE_READ: _Traits("reading from storage", "storage", "#3274D9", "The job waits to read files."),
    Cause.STORAGE_WRITE: _Traits("writing to storage", "storage", "#8AB8FF", "The job waits to write files."),
    Cause.NETWORK: _Traits("waiting for the network", "network", "#12A5A5", "The job waits on a TCP connection."),
    Cause.INTERCONNECT: _Traits(
        "the links between GPUs",
        "network",
        "#62D0D9",
        "The GPU waits in a collective while its NVLinks or RDMA ports have faults.",
    ),
    Cause.THERMAL: _Traits(
        "a GPU that is too hot",
        "gpu",
        "#E02F44",
        "The clock is down by `clock_loss` or more, and heat throttles it for `slowdown` of the time.",
    ),
    Cause.POWER: _Traits(
        "the GPU's power limit",
        "gpu",
        "#A8283A",
        "Like `thermal`, but because of a hardware power brake or a lowered power limit.",
    ),
    Cause.PCIE: _Traits(
        "copies to and from the GPU",
        "gpu",
        "#FF7383",
        "Copies to or from the GPU take much of the time in which no kernel runs.",
    ),
    Cause.VRAM_BANDWIDTH: _Traits(
        "VRAM bandwidth", "gpu", "#E0609F", "The GPU is busy, but limited by its memory bandwidth."
    ),
    Cause.VRAM_CAPACITY: _Traits(
        "too little VRAM",
        "gpu",
        "#B83280",
        "An inference server's KV cache is full, so it preempts or queues requests.",
    ),
    Cause.SMALL_KERNELS: _Traits(
        "kernels too small for the GPU", "gpu", "#F2A0C4", "The GPU is busy, but most of its SMs are empty."
    ),
    Cause.NO_TENSOR_CORES: _Traits(
        "math without the tensor cores", "gpu", "#C4808F", "The GPU is busy with FP32 math outside the tensor cores."
    ),
    Cause.STRAGGLER: _Traits(
        "waiting for a slower GPU of the job",
        "software",
        "#B877D9",
        "The GPU waits for a slower GPU of the same job. The verdict names that GPU and its cause.",
    ),
    Cause.COLLECTIVE: _Traits(
        "waiting in collectives",
        "software",
        "#D5B3EC",
        "The GPU waits in a collective of a job that spans nodes, and nothing on this node explains it.",
    ),
    Cause.HANG: _Traits("a hang", "software", "#8F3BB8", "The job has made no progress for `hang_after`."),
    Cause.APPLICATION: _Traits(
        "sleeps and locks in the program",
        "software",
        "#9D8DF1",
        "The job sleeps or waits on a lock, and no resource is at fault.",
    ),
    Cause.CLOCK: _Traits(
        "a low GPU clock",
        "gpu",
        "#FF9DA7",
        "The GPU is fed but runs 30% or more below its rated clock, and neither heat nor power explains it.",
    ),
}
_CODES = {cause: code for code, cause in enumerate(Cause)}
WORDS: dict[str, str] = {cause: _TRAITS[cause].words for cause in Cause}
COLOURS: dict[str, str] = {cause: _TRAITS[cause].colour for cause in Cause}
CLOCKS = (Cause.THERMAL, Cause.POWER, Cause.CLOCK)
WAITS = (Cause.STRAGGLER, Cause.COLLECTIVE, Cause.SMALL_KERNELS, Cause.INTERCONNECT, Cause.HANG)
"""A node books a rank's wait for other ranks under one of these."""
