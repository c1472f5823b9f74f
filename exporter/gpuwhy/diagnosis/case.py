"""What a rule gets to look at."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps

from gpuwhy.diagnosis.evidence import Doing, ThreadsSpend
from gpuwhy.diagnosis.finding import Confidence, Finding, Verdict
from gpuwhy.diagnosis.stages import Pipeline, Stage
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile


@dataclass(frozen=True, kw_only=True)
class Holdup:
    """One thing on which the threads that limit the GPU spend their time."""

    job: JobProfile
    stage: Stage
    doing: Doing
    share: float
    """Of the stage's time."""
    confidence: Confidence = Confidence.HIGH
    """How sure it is that these threads, and this use of their time, are the limit."""

    @property
    def evidence(self) -> ThreadsSpend:
        return ThreadsSpend(self.stage.is_main, self.doing, self.share)


@dataclass(frozen=True)
class Rank:
    """A GPU with the verdict that it gets by itself, before the other GPUs of its job are looked at."""

    facts: GpuFacts
    alone: Verdict


@dataclass(frozen=True, kw_only=True)
class Case:
    facts: GpuFacts
    pipeline: Pipeline | None = None
    """The threads of the job, if they were watched."""
    holdup: Holdup | None = None
    """What holds the threads up most, if the GPU waits and anything takes enough of their time."""
    ranks: tuple[Rank, ...] = ()
    """This GPU, then the others of its job. It is empty until each of them has been judged by itself."""


Rule = Callable[[Case], Finding | None]


def when_threads_are(doing: Doing) -> Callable[[Callable[[GpuFacts, Holdup], Finding | None]], Rule]:
    """Makes a rule that applies if this is what holds the threads up."""

    def decorate(explain: Callable[[GpuFacts, Holdup], Finding | None]) -> Rule:
        @wraps(explain)
        def rule(case: Case) -> Finding | None:
            return explain(case.facts, case.holdup) if case.holdup and case.holdup.doing is doing else None

        return rule

    return decorate


def across_ranks(explain: Callable[[Rank, tuple[Rank, ...]], Finding | None]) -> Rule:
    """Makes a rule that looks at a GPU beside the other GPUs of its job."""

    @wraps(explain)
    def rule(case: Case) -> Finding | None:
        return explain(case.ranks[0], case.ranks[1:]) if case.ranks else None

    return rule
