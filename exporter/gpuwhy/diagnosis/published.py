"""The verdicts as metrics and as JSON."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Annotated, Any

from gpuwhy.diagnosis.tracker import Tracked
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import GpuId
from gpuwhy.model.metric import Counter, Gauge, Label, Record
from gpuwhy.model.verdict import Finding, JobSummary, Verdict
from gpuwhy.text import printable


@dataclass(frozen=True, kw_only=True)
class CauseMetrics(Record):
    prefix = "gpu"
    cause: Annotated[Cause, Label()]
    subsystem: Annotated[str, Label()]
    bottleneck: Annotated[bool, Gauge("1 for the GPU's current cause, 0 for the others.")]
    lost_seconds_total: Annotated[float, Counter("GPU time lost to this cause. The sum never passes wall time.")]


@dataclass(frozen=True, kw_only=True)
class VerdictMetrics(GpuId):
    causes: tuple[CauseMetrics, ...]
    bottleneck_code: Annotated[int, Gauge("The current cause as a number, for state timelines. Each keeps its number.")]
    busiest_thread_ratio: Annotated[
        float | None,
        Gauge("CPU share of the job's busiest thread, without spinning helpers. Only while the GPU waits."),
    ]


def as_metrics(tracked: Iterable[Tracked]) -> tuple[VerdictMetrics, ...]:
    return tuple(
        VerdictMetrics(
            gpu=each.verdict.gpu,
            uuid=each.verdict.uuid,
            bottleneck_code=each.verdict.finding.cause.code,
            busiest_thread_ratio=each.verdict.job.busiest_thread_ratio if each.verdict.job else None,
            causes=tuple(
                _cause_metrics(cause, cause is each.verdict.finding.cause, each.lost_seconds.get(cause, 0))
                for cause in Cause
            ),
        )
        for each in tracked
    )


@lru_cache(maxsize=512)  # most never change
def _cause_metrics(cause: Cause, is_current: bool, lost_seconds: float) -> CauseMetrics:
    return CauseMetrics(cause=cause, subsystem=cause.subsystem, bottleneck=is_current, lost_seconds_total=lost_seconds)


def gpu_json(verdict: Verdict) -> dict[str, Any]:
    return {
        "gpu": verdict.gpu,
        "uuid": verdict.uuid,
        "model": printable(verdict.model),
        "busy_ratio": None if verdict.busy_ratio is None else round(verdict.busy_ratio, 4),
        "lost_ratio": round(verdict.lost_ratio, 4),
        "workloads": [{name: printable(text) for name, text in each.names.items()} for each in verdict.workloads],
        **finding_json(verdict.job, verdict.finding),
    }


def finding_json(job: JobSummary | None, finding: Finding) -> dict[str, Any]:
    return {
        "cause": finding.cause,
        "subsystem": finding.cause.subsystem,
        "title": printable(finding.title),
        "confidence": finding.confidence,
        "evidence": list(map(printable, finding.evidence)),
        "action": printable(finding.action),
        "also": list(map(printable, finding.also)),
        "ruled_out": list(finding.ruled_out),
        "blind_spots": list(map(printable, finding.blind_spots)),
        "job": asdict(replace(job, name=printable(job.name))) if job else None,
    }
