"""Defines the finding that a rule returns, and the verdict on a GPU that is made of it."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from enum import StrEnum

from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.stages import Pipeline, Stage
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.metric import Breakdown
from gpuwhy.model.pattern import Pattern
from gpuwhy.model.stacks import Frame
from gpuwhy.model.workload import Workload
from gpuwhy.signals import figures
from gpuwhy.signals.identity import JobId

# Fixing one of these causes shortens the kernels themselves, and not just the time between them.
_IN_THE_KERNELS = (Cause.VRAM_BANDWIDTH, Cause.VRAM_CAPACITY, Cause.SMALL_KERNELS, Cause.NO_TENSOR_CORES)
# The driver counts busy time in whole percents, so a useful share under 2% gives no meaningful limit on the speed-up.
_LEAST_USEFUL = 0.02


class Confidence(StrEnum):
    HIGH = "high"
    MEDIUM = "medium"
    LOW = "low"

    def at_most(self, other: "Confidence") -> "Confidence":
        """Returns the lower of the two confidences."""
        return max(self, other, key=list(Confidence).index)


@dataclass(frozen=True)
class BlamedLine:
    """Names a line of the job's own code that costs the GPU time."""

    frame: Frame
    share: float
    """The line takes this share of the main thread's time, or of the workers' if `is_main` is false."""
    is_main: bool


@dataclass(frozen=True)
class Finding:
    """Holds the cause that a rule has found, its evidence, and how much of the GPU's time it accounts for."""

    cause: Cause
    evidence: tuple[Evidence, ...] = ()
    confidence: Confidence = Confidence.HIGH
    pattern: Pattern | None = None
    blind_spots: tuple[Evidence, ...] = ()
    ruled_out: tuple[Evidence, ...] = ()
    explains: float = 1
    """The evidence accounts for this share of the GPU's idle time."""
    wasted_ratio: float = 0
    """The cause wastes this share of the GPU's busy time. It is 0 where that cannot be measured."""
    settle_seconds: float | None = None
    """The finding must prevail for this long to replace the verdict that is shown. None means the usual time."""
    open_since: float | None = None
    """The time after this monotonic second may yet turn out to belong to another cause, so it is not booked."""
    may_become: Cause | None = None
    """The finding turns into this cause if it lasts."""
    stage: Stage | None = None
    """The finding rests on the time of these threads, if on any."""
    rule: str = ""
    """The procedure fills in the name of the rule that fired."""
    also: tuple["Finding", ...] = ()
    """These are the runners-up. The procedure adds to any that the rule has given."""
    code: tuple[BlamedLine, ...] = ()
    """The procedure fills in the blamed lines from the job's stacks, with the most blamed line first."""

    def losses(self, busy: float, idle: float) -> dict[Cause, float]:
        """Splits the GPU's lost time among this cause and its runners-up, each of which gets what it explains.

        `busy` and `idle` are both shares or both seconds, and the result is in the same unit.
        """
        if self.cause is Cause.NONE:
            return {}
        losses: dict[Cause, float] = defaultdict(float)
        unexplained = 1.0
        for each in (self, *self.also):
            part = min(each.explains, unexplained)
            wasted = busy * each.wasted_ratio
            losses[each.cause] += idle * part + wasted
            unexplained, busy = unexplained - part, busy - wasted
        # Shares are sampled, so a small remainder goes to the first cause that explains any idle time. A large one goes
        # to `unknown`.
        if first := next((each for each in (self, *self.also) if each.explains), None):
            losses[first.cause if 1 - unexplained >= figures.MOST else Cause.UNKNOWN] += idle * unexplained
        return {cause: lost for cause, lost in losses.items() if lost > 0}


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """Holds the deciding finding on one GPU, with what reports and accounts need to know about its job."""

    gpu: Gpu
    busy_ratio: float | None
    pipeline: Pipeline | None
    """This holds the job's threads, or None if they were not watched."""
    finding: Finding
    serves: bool = False
    engine: str = ""
    """This names the engine of the GPU's inference server, if it is known."""
    jobs: frozenset[JobId] = frozenset()
    workloads: tuple[Workload, ...] = ()
    peak: Breakdown = field(default_factory=dict)
    """This splits the GPU's peak FLOPS as `GpuFacts.peak_shares` does. It is empty without profiling counters."""

    @property
    def losses(self) -> dict[Cause, float]:
        """Returns the share of the judged time that is lost to each cause."""
        return {} if self.busy_ratio is None else self.finding.losses(self.busy_ratio, 1 - self.busy_ratio)

    @property
    def at_the_jobs_end(self) -> "Verdict":
        """Returns the verdict under which to book the time that is still open when the job ends.

        `starting` becomes `unknown`, since the job's last kernels may have been its start-up or its only steps.
        """
        is_undecided = self.finding.cause is Cause.STARTING
        return replace(self, finding=Finding(Cause.UNKNOWN, confidence=Confidence.LOW)) if is_undecided else self

    @property
    def lost_ratio(self) -> float:
        return sum(self.losses.values())

    @property
    def speedup_limit(self) -> float | None:
        """Returns how many times faster the job would run if its GPU lost no time at all, which no single fix can beat.

        It returns None if no bottleneck is named, if the GPU does next to no useful work, or if a fix would shorten the
        busy time too. Allocator churn is such a case: an H200 counted as busy for a third longer in each step when its
        allocator's cache was emptied.
        """
        finding, busy = self.finding, self.busy_ratio
        changes_the_busy_time = finding.cause in _IN_THE_KERNELS or finding.pattern is Pattern.ALLOCATOR_CHURN
        if busy is None or finding.cause.subsystem == "none" or changes_the_busy_time:
            return None
        useful = busy * (1 - finding.wasted_ratio)
        return 1 / useful if useful >= _LEAST_USEFUL and self.lost_ratio else None


class SlowRank(Evidence):
    """Gives the verdict on the GPU that this one waits for."""

    verdict: Verdict
