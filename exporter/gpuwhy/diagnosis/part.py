"""Defines the parts of a GPU's time, which the budget makes and the explainers turn into findings."""

from dataclasses import dataclass, field, replace

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis import lines
from gpuwhy.diagnosis.evidence import Evidence, OnCpu, OtherThreads, SpinningThreads, ThreadsSpend, Use
from gpuwhy.diagnosis.finding import Confidence, Finding, Rule
from gpuwhy.diagnosis.stages import Pipeline, Stage, work_share
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.signals import figures
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.places import Place
from gpuwhy.signals.shares import Shares

# In these waits a thread needs none of the host's resources.
SEEN_RESTS = {
    Wait.REQUESTS: Use.SERVING,
    Wait.LOCK: Use.ON_A_LOCK,
    Wait.SLEEP: Use.SLEEPING,
    Wait.STOPPED: Use.STOPPED,
    Wait.HANDOFF: Use.ON_A_HANDOFF,
}


@dataclass(frozen=True, kw_only=True)
class Part:
    use: Use
    idle: float = 0
    """The part is this share of the GPU's idle time."""
    busy: float = 0
    """It is this share of the GPU's busy time."""

    def finding(
        self,
        rule: Rule,
        cause: Cause,
        *evidence: Evidence,
        pattern: Pattern | None = None,
        confidence: Confidence = Confidence.HIGH,
    ) -> Finding:
        return self._completed(Finding(rule, cause, evidence, confidence, pattern, explains=self.idle))

    def _completed(self, finding: Finding) -> Finding:
        return finding


@dataclass(frozen=True, kw_only=True)
class Holdup(Part):
    """A part in which the GPU waits for one stage of its job."""

    pipeline: Pipeline
    stage: Stage
    share: float
    """The use takes this share of the stage's time."""
    places: Shares = field(default_factory=dict)
    """The stage stands in these places meanwhile. No other holdup has them."""
    seen_at: frozenset[Place] = frozenset()
    pattern: Pattern | None = None
    """The places show this pattern of computing."""
    may_recover: float = 1
    is_minor: bool = False
    confidence: Confidence = Confidence.HIGH
    """This says how sure it is that these threads, and this use of their time, are the limit."""

    @property
    def job(self) -> JobProfile:
        return self.pipeline.job

    @property
    def evidence(self) -> ThreadsSpend:
        return ThreadsSpend(self.stage.is_main, self.use, self.share)

    @property
    def thread_evidence(self) -> tuple[Evidence, ...]:
        """Returns what the main thread rests in, the longest first, and what it and the others do besides."""
        pipeline, main, own = self.pipeline, self.pipeline.main.usage, self.pipeline.own_work
        evidence: list[Evidence] = [*self._noteworthy_rests()]
        if not self.places:
            if own and own.running < main.running:
                evidence.append(OnCpu(main.running, own.running))
            else:
                evidence.append(ThreadsSpend(True, Use.COMPUTING, main.running))
        if pipeline.workers:
            evidence.append(OtherThreads(work_share(pipeline.workers.usage)))
        if pipeline.spinning:
            evidence.append(SpinningThreads(len(pipeline.spinning)))
        return tuple(evidence)

    def _noteworthy_rests(self) -> list[ThreadsSpend]:
        """Returns the main thread's sleeps and other waits that are long enough to show, the longest first."""
        is_itself_a_rest = self.use in SEEN_RESTS.values() and self.use is not Use.SERVING
        if is_itself_a_rest:
            rests = [self.evidence]
        else:
            main = self.pipeline.main.usage
            rests = [ThreadsSpend(True, use, main.waiting(wait)) for wait, use in SEEN_RESTS.items()]
        longest_first = sorted(rests, key=lambda each: -each.share)
        # A part that is itself small must still have its evidence.
        least = min(figures.NOTEWORTHY, self.share)
        return [each for each in longest_first if each.share >= least]

    def _completed(self, finding: Finding) -> Finding:
        return replace(
            finding,
            evidence=(*finding.evidence, *lines.usual_call(self.places, self.stage.is_main)),
            confidence=finding.confidence.at_most(self.confidence),
            may_recover=max(self.may_recover, self.idle),
            is_minor=self.is_minor,
            phase=lines.phase_of(self.pipeline.main_places.shares, self.seen_at),
            code=lines.blamed_lines(self.places, self.stage.is_main),
            calls=lines.known_calls(self.places),
            stage=self.stage,
            seen_at=self.seen_at,
        )
