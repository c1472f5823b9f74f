"""What a rule finds, and the verdict on a GPU that is made of it."""

from dataclasses import dataclass
from enum import StrEnum

from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.stages import Pipeline, Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.pattern import Pattern
from gpuwhy.model.workload import Workload


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    def at_most(self, other: "Confidence") -> "Confidence":
        return max(self, other, key=list(Confidence).index)


@dataclass(frozen=True)
class Finding:
    cause: Cause
    evidence: tuple[Evidence, ...] = ()
    confidence: Confidence = Confidence.HIGH
    pattern: Pattern | None = None
    blind_spots: tuple[Evidence, ...] = ()
    ruled_out: tuple[Evidence, ...] = ()
    explains: float = 1
    """The share of the GPU's idle time that the evidence accounts for."""
    wasted_ratio: float = 0
    """The share of the GPU's busy time that this cause wastes, where that can be measured."""
    settle_seconds: float | None = None
    """How long it must last to be believed, if not the usual time."""
    stage: Stage | None = None
    """The threads whose time it rests on, if any."""
    rule: str = ""
    """The name of the rule that found it, which the procedure fills in."""
    also: tuple["Finding", ...] = ()
    """The runners-up, which the procedure fills in."""


@dataclass(frozen=True, kw_only=True)
class Verdict:
    gpu: Gpu
    busy_ratio: float | None
    pipeline: Pipeline | None
    """The threads of the job, if they were watched."""
    finding: Finding
    serves: bool = False
    workloads: tuple[Workload, ...] = ()

    @property
    def lost_ratio(self) -> float:
        if self.busy_ratio is None or self.finding.cause is Cause.NONE:
            return 0
        return 1 - self.busy_ratio * (1 - self.finding.wasted_ratio)


class SlowRank(Evidence):
    """The verdict on the GPU that another one waits for."""

    verdict: Verdict
