"""A cause has one colour everywhere: a hue for its subsystem, and a shade of its own."""

from gpuwhy.generate.alerts.bottleneck import FIXES
from gpuwhy.generate.dashboards.panels import Word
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
_NO_FIX = {
    Cause.NONE: "Nothing to do.",
    Cause.IDLE: "Give it a job.",
    Cause.NO_WORK: "See whether its job is done, or waits for input.",
    Cause.UNKNOWN: "`gpuwhy diagnose` says what cannot be seen.",
}

NAMES: dict[float | str, Word] = {cause.code: Word(cause, COLOURS[cause]) for cause in Cause}
BY_LABEL: dict[float | str, Word] = {str(cause): Word(cause, COLOURS[cause]) for cause in Cause}
USUAL_FIXES: dict[float | str, Word] = {cause.code: Word((_NO_FIX | FIXES)[cause]) for cause in Cause}
