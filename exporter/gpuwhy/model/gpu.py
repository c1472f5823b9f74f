"""Defines the readings of GPUs, and the request with which the NVML child process is asked for them."""

import re
from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.gpu_health import GpuHealth, XidTally
from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record
from gpuwhy.model.mig import MigInstance


def shares_host_memory(model: str) -> bool:
    """Returns whether this model has no VRAM of its own. Some drivers report the host's RAM as its VRAM."""
    return bool(re.search(r"\b(GB10|Thor|Orin|MI300A)\b", model))


def slowed_by(throttled: Breakdown) -> set[str]:
    """Leaves out the power cap, which a fully loaded GPU touches again and again."""
    return {reason for reason, is_set in throttled.items() if is_set} - {"sw_power_cap"}


@dataclass(frozen=True, kw_only=True)
class GpuId(Record):
    prefix = "gpu"
    gpu: Annotated[int, Label()]
    uuid: Annotated[str, Label()]
    """Is empty for a GPU that has never answered."""


@dataclass(frozen=True, kw_only=True)
class GpuProduct(Record):
    prefix = "gpu"
    model: Annotated[str, Label()]
    driver_version: Annotated[str, Label()]
    pci_bus_id: Annotated[str, Label()]
    info: Annotated[int, Gauge("The GPU's model, driver and PCI address. Always 1.")] = 1


@dataclass(frozen=True, kw_only=True)
class GpuSetup:
    """Holds the settings that are read only once, when the GPU is opened."""

    default_power_limit_watts: float | None = None
    persistence_mode: bool | None = None
    compute_capability: tuple[int, int] | None = None


@dataclass(frozen=True, kw_only=True)
class Gpu(GpuId):
    product: GpuProduct | None = None
    setup: GpuSetup = field(default_factory=GpuSetup)
    answered: bool = False
    """Is false if the GPU could not be read. Only its identity is then filled in, as far as that is known."""
    aliases: tuple[str, ...] = ()
    """Lists the other names by which a scheduler may refer to the GPU."""
    numa_node: Annotated[int | None, Gauge("The NUMA node that the GPU is attached to.")] = None
    health: GpuHealth | None = None
    mig_enabled: bool = False
    mig_instances: tuple[MigInstance, ...] = ()

    busy_seconds_total: Annotated[
        float | None, Counter("Time a kernel or a copy was running, from the driver's sub-second samples.")
    ] = None
    active_seconds_total: Annotated[
        Breakdown,
        Counter(
            "Time-weighted activity of `memory` and, from GPM, of `graphics` (any kernel, but no copy), `sm`, "
            "`tensor`, `fp32` and `dram`.",
            by="signal",
        ),
    ] = field(default_factory=dict)
    observed_seconds_total: Annotated[
        Breakdown,
        Counter("Time each signal could be read: the divisor for busy and active seconds.", by="signal"),
    ] = field(default_factory=dict)
    processes: Annotated[int | None, Gauge("Compute processes on the GPU, MPS clients included.")] = None
    pids: tuple[int, ...] = ()
    process_memory_bytes: dict[int, int] = field(default_factory=dict)
    process_busy_ratio: dict[int, float] = field(default_factory=dict)
    """Maps each pid to its busy share since the shares were last read. It is empty unless there are several pids."""

    video_busy_ratio: Breakdown = field(default_factory=dict)
    """Holds the busy shares of the `encoder` and the `decoder`, which are read only while /metrics/dcgm is scraped."""

    memory_size_bytes: Annotated[int | None, Gauge("Installed VRAM.")] = None
    memory_free_bytes: Annotated[int | None, Gauge("Free VRAM.")] = None
    memory_used_bytes: Annotated[
        int | None, Gauge("VRAM in use. Includes the driver's reserve only on drivers before 510.")
    ] = None
    memory_reserved_bytes: Annotated[int | None, Gauge("VRAM that the driver keeps for itself.")] = None

    power_watts: Annotated[float | None, Gauge("Board power draw at the last reading.")] = None
    power_limit_watts: Annotated[float | None, Gauge("The enforced power limit.")] = None
    energy_joules_total: Annotated[float | None, Counter("Energy used.")] = None
    temperature_celsius: Annotated[Breakdown, Gauge("Temperature of the `core` and the `memory`.", by="sensor")] = (
        field(default_factory=dict)
    )
    clock_hertz: Annotated[Breakdown, Gauge("The `sm` and `memory` clocks at the last reading.", by="clock")] = field(
        default_factory=dict
    )
    max_clock_hertz: Annotated[Breakdown, Gauge("The highest clocks that the driver allows.", by="clock")] = field(
        default_factory=dict
    )
    throttled: Annotated[
        Breakdown, Gauge("1 while this reason holds the clocks down. Idleness is left out.", by="reason")
    ] = field(default_factory=dict)
    throttled_seconds_total: Annotated[
        Breakdown, Counter("Time this reason held the clocks down. Also rises on idle GPUs.", by="reason")
    ] = field(default_factory=dict)

    pcie_bytes_total: Annotated[
        Breakdown, Counter("Bytes over PCIe. Before Hopper, an estimate from 20 ms samples.", by="direction")
    ] = field(default_factory=dict)
    nvlink_bytes_total: Annotated[Breakdown, Counter("Payload over all of the GPU's NVLinks.", by="direction")] = field(
        default_factory=dict
    )
    pcie_generation: Annotated[
        Breakdown, Gauge("The `current` and the `max` PCIe generation. It may fall at idle.", by="link")
    ] = field(default_factory=dict)
    pcie_lanes: Annotated[Breakdown, Gauge("The `current` and the `max` PCIe width.", by="link")] = field(
        default_factory=dict
    )

    ecc_errors_total: Annotated[Breakdown, Counter("Memory errors, `corrected` or `uncorrected`.", by="kind")] = field(
        default_factory=dict
    )
    ecc_uncorrected_errors: Annotated[
        float | None, Gauge("Uncorrected memory errors since the driver was loaded or the GPU was reset.")
    ] = None

    @property
    def model(self) -> str:
        return self.product.model if self.product else ""

    @property
    def pci_bus_id(self) -> str:
        return self.product.pci_bus_id if self.product else ""

    @property
    def slowed_by(self) -> set[str]:
        return slowed_by(self.throttled)


@dataclass(frozen=True, kw_only=True)
class NvmlChild(Record):
    prefix = "nvml_child"
    cpu_seconds_total: Annotated[float, Counter("CPU time of the child process that calls NVML.")]
    resident_memory_bytes: Annotated[int | None, Gauge("Resident memory of that child process.")]


@dataclass(frozen=True, kw_only=True)
class Gpus(Record):
    """Holds one reading of all NVIDIA GPUs. The subclass `AmdGpus` holds AMD's."""

    gpus: tuple[Gpu, ...]
    child: NvmlChild | None = None
    xids: tuple[XidTally, ...] = ()
    gpus_released: Annotated[bool | None, Gauge("1 while `gpus.release_file` keeps the exporter off the GPUs.")] = None


@dataclass(frozen=True, kw_only=True)
class NvmlRequest:
    """Tells the NVML child process which GPUs to read, and how."""

    one_by_one: bool = False
    """Makes the child announce each GPU before it reads it, so that a crash can be traced to that GPU."""
    skip: tuple[int, ...] = ()
    """Lists the indexes of GPUs that crash or block the library. They are reported as down without being read."""
    only: int | None = None
    """Limits the reading to the GPU with this index."""
    with_video: bool = False
    steady_seconds: float = 0
    """Says for how long the slow calls may be skipped on a GPU whose load is steady."""


@dataclass(frozen=True, kw_only=True)
class AmdGpus(Gpus):
    hides_processes: bool | None = None
    """Is true if the kernel refuses to say which GPU a process is on."""


GPU_READINGS = (Gpus, AmdGpus)
