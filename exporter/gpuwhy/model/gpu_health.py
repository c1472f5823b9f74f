"""Defines the readings of a GPU's health: memory repairs, links, the fabric and Xid errors."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Record


@dataclass(frozen=True, kw_only=True)
class GpuHealth(Record):
    prefix = "gpu"
    remapped_rows: Annotated[
        Breakdown, Gauge("Memory rows replaced after `corrected` or `uncorrected` errors.", by="kind")
    ] = field(default_factory=dict)
    retired_pages: Annotated[
        Breakdown, Gauge("Memory pages taken out of use, on GPUs that do not remap rows.", by="kind")
    ] = field(default_factory=dict)
    memory_repair_pending: Annotated[
        bool | None, Gauge("1 while a row remapping or a page retirement waits for a reset.")
    ] = None
    memory_repair_failed: Annotated[bool | None, Gauge("1 if a row could not be remapped.")] = None
    recovery_action_info: Annotated[
        Breakdown, Gauge("What the driver asks for, such as `none`, `reset_gpu` or `reboot`. Always 1.", by="action")
    ] = field(default_factory=dict)
    fabric_info: Annotated[
        Breakdown,
        Gauge("The NVSwitch fabric: `ready`, `not_started`, `starting`, `degraded` or `failed`. Always 1.", by="state"),
    ] = field(default_factory=dict)
    nvlinks: Annotated[Breakdown, Gauge("NVLinks that are `active` (or asleep) and `inactive`.", by="state")] = field(
        default_factory=dict
    )
    nvlinks_lost: Annotated[
        float | None, Gauge("NVLinks fewer than this GPU had before, or than its siblings on the board have.")
    ] = None
    nvlink_errors_total: Annotated[Breakdown, Counter("Errors, summed over the GPU's NVLinks.", by="kind")] = field(
        default_factory=dict
    )
    pcie_replays_total: Annotated[
        float | None, Counter("PCIe packets sent again. Healthy GPUs show some; only a steady rise matters.")
    ] = None


@dataclass(frozen=True, kw_only=True)
class XidTally:
    """Counts how often one GPU has had one Xid, which is an error code of NVIDIA's driver."""

    gpu: str
    """Holds the GPU's UUID, or its PCI address if the Xid comes from the kernel's log."""
    code: int
    count: int = 0
    last_seen: float | None = None
    """Is the Unix time of the latest event."""


@dataclass(frozen=True, kw_only=True)
class LoggedXids(Record):
    xids: tuple[XidTally, ...]
