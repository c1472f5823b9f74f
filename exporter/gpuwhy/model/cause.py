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


class _Traits(NamedTuple):
    words: str
    """Names the cause in a report's list of lost time."""
    subsystem: str
    colour: str
    """Is used wherever the cause is drawn. The hue stands for the subsystem, and the shade for the cause."""


_TRAITS = {
    Cause.NONE: _Traits("no bottleneck", "none", "#56A64B"),
    Cause.IDLE: _Traits("allocated, but no process on the GPU", "none", "#6E7079"),
    Cause.NO_WORK: _Traits("a process that is paused or has no work", "none", "#9A9CA5"),
    Cause.UNKNOWN: _Traits("a cause that gpuwhy could not tell", "none", "#B9B2A0"),
    Cause.STARTING: _Traits("starting up", "none", "#7F9CB5"),
    Cause.CPU_LOADER: _Traits("the data loader's CPU work", "cpu", "#FF9830"),
    Cause.CPU_MAIN: _Traits("the main thread's CPU work", "cpu", "#FFC27A"),
    Cause.CPU_QUOTA: _Traits("the job's CPU quota", "cpu", "#E0660B"),
    Cause.CPU_AFFINITY: _Traits("too few CPU cores", "cpu", "#B35900"),
    Cause.CPU_CONTENTION: _Traits("other processes on its CPUs", "cpu", "#D9A066"),
    Cause.SWAP: _Traits("swapping", "memory", "#E0B400"),
    Cause.MEMORY_PRESSURE: _Traits("too little RAM", "memory", "#A68A00"),
    Cause.STORAGE_READ: _Traits("reading from storage", "storage", "#3274D9"),
    Cause.STORAGE_WRITE: _Traits("writing to storage", "storage", "#8AB8FF"),
    Cause.NETWORK: _Traits("waiting for the network", "network", "#12A5A5"),
    Cause.INTERCONNECT: _Traits("the links between GPUs", "network", "#62D0D9"),
    Cause.THERMAL: _Traits("a GPU that is too hot", "gpu", "#E02F44"),
    Cause.POWER: _Traits("the GPU's power limit", "gpu", "#A8283A"),
    Cause.PCIE: _Traits("copies to and from the GPU", "gpu", "#FF7383"),
    Cause.VRAM_BANDWIDTH: _Traits("VRAM bandwidth", "gpu", "#E0609F"),
    Cause.VRAM_CAPACITY: _Traits("too little VRAM", "gpu", "#B83280"),
    Cause.SMALL_KERNELS: _Traits("kernels too small for the GPU", "gpu", "#F2A0C4"),
    Cause.NO_TENSOR_CORES: _Traits("math without the tensor cores", "gpu", "#C4808F"),
    Cause.STRAGGLER: _Traits("waiting for a slower GPU of the job", "software", "#B877D9"),
    Cause.COLLECTIVE: _Traits("waiting in collectives", "software", "#D5B3EC"),
    Cause.HANG: _Traits("a hang", "software", "#8F3BB8"),
    Cause.APPLICATION: _Traits("sleeps and locks in the program", "software", "#9D8DF1"),
    Cause.CLOCK: _Traits("a low GPU clock", "gpu", "#FF9DA7"),
}
_CODES = {cause: code for code, cause in enumerate(Cause)}
WORDS: dict[str, str] = {cause: _TRAITS[cause].words for cause in Cause}
COLOURS: dict[str, str] = {cause: _TRAITS[cause].colour for cause in Cause}
CLOCKS = (Cause.THERMAL, Cause.POWER, Cause.CLOCK)
WAITS = (Cause.STRAGGLER, Cause.COLLECTIVE, Cause.SMALL_KERNELS, Cause.INTERCONNECT, Cause.HANG)
"""A node books a rank's wait for other ranks under one of these."""
