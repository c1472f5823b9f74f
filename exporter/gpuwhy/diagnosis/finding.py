"""Defines a finding: one cause of lost time, with its own share, evidence and lines."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Row
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.stages import Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.phase import Phase
from gpuwhy.model.stacks import Frame
from gpuwhy.signals.places import Place

# fmt: off
Rule = Literal[
    "own_error", "gpu_is_down", "no_utilization", "no_process", "warming_up", "paused", "starts", "no_traffic",
    "unseen_job", "threads_not_yet_seen", "process_not_seen",
    "runs_slow", "memory_bound", "small_kernels", "fp32_math", "fed", "copies",
    "cache_is_full", "decodes", "queues_for_a_busy_gpu", "front_end_is_full", "light_load", "queues_beside_a_free_gpu",
    "saves", "swapping", "thrashing", "blocked_on_reads", "blocked_on_writes", "waits_on_tcp",
    "cpu_quota", "too_few_cores", "crowded_cores", "main_thread_computes", "workers_compute",
    "nothing_to_do", "unseen_waits", "works_or_spins", "application_waits", "unexplained",
    "waits_for_a_slow_rank", "waits_for_a_lone_rank", "no_progress", "waits_for_the_fabric", "may_wait_for_a_rank",
    "waits_in_a_collective", "takes_turns",
]
"""Names the reasoning behind a finding. The JSON shows it, and the advice is looked up by it."""
# fmt: on


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    def at_most(self, other: "Confidence") -> "Confidence":
        return max(self, other, key=list(Confidence).index)


@dataclass(frozen=True)
class BlamedLine:
    frame: Frame
    share: float
    """The line takes this share of the main thread's time, or of the workers' if `is_main` is false."""
    is_main: bool


@dataclass(frozen=True)
class KnownCall:
    row: Row
    frame: Frame | None
    """The job makes the call mostly from this line."""
    share: float
    """The call takes this share of the finding's samples."""


@dataclass(frozen=True)
class Finding:
    rule: Rule
    cause: Cause
    evidence: tuple[Evidence, ...] = ()
    confidence: Confidence = Confidence.HIGH
    pattern: Pattern | None = None
    blind_spots: tuple[Evidence, ...] = ()
    explains: float = 1
    """It accounts for this share of the GPU's idle time."""
    may_recover: float = 1
    """Removing it could recover at most this share of the idle time, since another finding may hide some of it."""
    wasted_ratio: float = 0
    """It wastes this share of the GPU's busy time. That is 0 where it cannot be measured."""
    usual_work: float | None = None
    """If it is known how much work a busy second usually has, each interval wastes what it falls short of that."""
    is_minor: bool = False
    """It is too small to show in a verdict, but is booked."""
    phase: Phase | None = None
    code: tuple[BlamedLine, ...] = ()
    calls: tuple[KnownCall, ...] = ()
    stage: Stage | None = None
    """It rests on the time of these threads, if on any."""
    seen_at: frozenset[Place] = frozenset()
    """The main thread stands in these places meanwhile, so their samples tell when the time is lost."""
    settle_seconds: float | None = None
    """It must prevail for this long to replace the verdict that is shown. None means the usual time."""
    open_since: float | None = None
    """The time after this monotonic second may yet turn out to belong to another cause, so it is not booked."""
    may_become: Cause | None = None

    @property
    def kind(self) -> tuple[Cause, Pattern | None]:
        return self.cause, self.pattern

    def lost_ratio(self, busy: float) -> float:
        return 0 if self.cause is Cause.NONE else (1 - busy) * self.explains + busy * self.wasted_ratio
