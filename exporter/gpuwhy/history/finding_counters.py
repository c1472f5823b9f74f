"""Exports the lost time by GPU, job and finding. The alerts on incidents and the ranking of fixes use these metrics."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated

from gpuwhy.catalogue.labels import FINDINGS
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.origin import Scope, origin_of
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu, GpuId
from gpuwhy.model.metric import Counter, Gauge, Label, Record

MOST_SERIES = 256
_KEPT_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class FindingMetrics(GpuId):
    """One series of lost time. The counter is left out of comparisons, so the record is also its series' key."""

    prefix = "gpu_finding"
    cause: Annotated[Cause, Label()]
    subsystem: Annotated[str, Label()]
    pattern: Annotated[str, Label()]
    confidence: Annotated[Confidence, Label()]
    scope: Annotated[Scope, Label()]
    resource: Annotated[str, Label()]
    lost_seconds_total: Annotated[
        float,
        Counter(
            "GPU time that a job lost to this finding. `scope` says where the fault lies (`job`, `gpu`, `node`,"
            " `cluster` or `outage`), and `resource` what is shared. A series ends 5 minutes after its last loss."
        ),
    ] = field(default=0, compare=False)


@dataclass(frozen=True, kw_only=True)
class JobFindingMetrics(FindingMetrics):
    workload: Annotated[str, Label()]
    user: Annotated[str, Label()]


@dataclass(frozen=True, kw_only=True)
class FindingText(Record):
    prefix = "finding"
    finding: Annotated[str, Label()]
    title: Annotated[str, Label()]
    fix: Annotated[str, Label()]
    info: Annotated[int, Gauge("The general words for each pattern or cause that has lately cost time. Always 1.")] = 1


def finding_key(gpu: Gpu, finding: Finding, pattern: str | None) -> FindingMetrics:
    scope, resource = origin_of(finding)
    return FindingMetrics(
        gpu=gpu.gpu,
        uuid=gpu.uuid,
        cause=finding.cause,
        subsystem=finding.cause.subsystem,
        pattern=pattern or "",
        confidence=finding.confidence,
        scope=scope,
        resource=resource,
    )


class FindingCounters:
    """Keeps the series that have had a loss lately, and at most `MOST_SERIES` of them."""

    def __init__(self) -> None:
        self._counted: dict[FindingMetrics, tuple[FindingMetrics, float]] = {}
        """This holds each series with the time of its last loss, the oldest first."""
        self.records: tuple[FindingMetrics, ...] = ()

    @property
    def texts(self) -> list[FindingText]:
        """Alerts quote these, so that the rules need not hold them all."""
        names = dict.fromkeys(each.pattern or each.cause.value for each in self.records)
        return [FindingText(finding=name, title=FINDINGS[name].title, fix=FINDINGS[name].fix) for name in names]

    def add(self, losses: Mapping[FindingMetrics, float], now: float) -> None:
        for key, seconds in losses.items():
            before, _ = self._counted.pop(key, (key, now))
            self._counted[key] = (replace(before, lost_seconds_total=before.lost_seconds_total + seconds), now)
        newest = list(self._counted.items())[-MOST_SERIES:]
        self._counted = {key: (record, at) for key, (record, at) in newest if now - at < _KEPT_SECONDS}
        self.records = tuple(record for record, _ in self._counted.values())
