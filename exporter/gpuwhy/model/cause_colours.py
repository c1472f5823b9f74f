"""A cause has one colour everywhere: a hue for its subsystem, and a shade of its own."""

from gpuwhy.model.verdict import Cause

COLOURS = {
    Cause.NONE: "#56A64B",
    Cause.IDLE: "#6E7079",
    Cause.NO_WORK: "#9A9CA5",
    Cause.UNKNOWN: "#B9B2A0",
    Cause.CPU_LOADER: "#FF9830",
    Cause.CPU_MAIN: "#FFC27A",
    Cause.CPU_QUOTA: "#E0660B",
    Cause.CPU_AFFINITY: "#B35900",
    Cause.CPU_CONTENTION: "#D9A066",
    Cause.SWAP: "#E0B400",
    Cause.MEMORY_PRESSURE: "#A68A00",
    Cause.STORAGE_READ: "#3274D9",
    Cause.STORAGE_WRITE: "#8AB8FF",
    Cause.NETWORK: "#12A5A5",
    Cause.INTERCONNECT: "#62D0D9",
    Cause.THERMAL: "#E02F44",
    Cause.POWER: "#A8283A",
    Cause.PCIE: "#FF7383",
    Cause.VRAM_BANDWIDTH: "#E0609F",
    Cause.VRAM_CAPACITY: "#B83280",
    Cause.SMALL_KERNELS: "#F2A0C4",
    Cause.NO_TENSOR_CORES: "#C4808F",
    Cause.STRAGGLER: "#B877D9",
    Cause.HANG: "#8F3BB8",
    Cause.APPLICATION: "#9D8DF1",
}
