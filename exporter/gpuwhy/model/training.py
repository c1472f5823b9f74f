"""Defines what jobs report through `gpuwhy.client`."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Distribution, Gauge, Record


@dataclass(frozen=True, kw_only=True)
class Progress:
    """Holds a reporter's totals since it was created."""

    elapsed: float
    """Is the time from the reporter's first step to its last, in seconds on the job's own clock."""
    steps: float
    samples: float
    tokens: float
    flops: float
    phase_seconds: Breakdown


@dataclass(frozen=True, kw_only=True)
class Pauses:
    seconds: float
    squares: float
    """Is the sum of the squares of their lengths."""
    count: float
    after_step: float
    """The last one came after this many steps."""


@dataclass(frozen=True, kw_only=True)
class PhaseClock:
    """Splits a reporter's time since its first step."""

    training: float
    evaluating: Pauses
    saving: Pauses
    ongoing: Breakdown
    """Holds the seconds so far of a pause that is under way, by phase."""


@dataclass(frozen=True, kw_only=True)
class JobReport:
    pid: int
    number: int
    """Tells this reporter from the others in its process."""
    launch: int = 0
    """Is a checksum that the ranks of one launch share, or 0 for a process that is not a rank."""
    wanted_gpu: str = ""
    """Holds the UUID of the GPU that the job says it reports for, or is empty if it names none."""
    precision: str = "bf16"
    peak_flops: float | None = None
    is_checkpointing: bool = False
    is_closed: bool = False
    progress: Progress
    earlier: Progress | None = None
    """Holds the totals of the last report with fewer steps, to give a rate when a step outlasts the window."""
    step_times: Distribution
    is_probe: bool = False
    clock: PhaseClock | None = None
    """A client from before 0.3.0 has none."""
    settings: dict[str, str] = field(default_factory=dict)
    silent_seconds: float = 0
    """Is the time since the count of steps last rose, or since the socket was last flooded if that is later."""
    unheard_seconds: float = 0
    """Is the time from the last rise in steps to the end of a later flood, in which reports may have been lost."""


@dataclass(frozen=True, kw_only=True)
class JobReports(Record):
    prefix = "client"
    reports: tuple[JobReport, ...]
    refused_total: Annotated[
        Breakdown, Counter("Datagrams that were `malformed`, from an `unseen` process, or `over_the_cap`.", by="reason")
    ]
    flooded: Annotated[bool | None, Gauge("1 while one user sends so much that other jobs' reports are lost.")] = None
