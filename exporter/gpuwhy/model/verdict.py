from dataclasses import dataclass
from enum import StrEnum

from gpuwhy.model.cause import Cause
from gpuwhy.model.workload import Workload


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
