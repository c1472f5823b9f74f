"""Exports the accounts as `gpuwhy_workload_*` metrics, for a limited number of workloads.

Unlike the accounts, the counters start from 0 whenever the exporter does.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Annotated

from gpuwhy.history.finding_counters import FindingCounters, FindingMetrics, JobFindingMetrics
from gpuwhy.history.open_account import OpenAccount
from gpuwhy.history.rank_counters import RankMetrics
from gpuwhy.history.sums import summed_findings
from gpuwhy.model.account import Account, GpuTime, id_of
from gpuwhy.model.metric import Breakdown, Counter, Gauge, Label, Record
from gpuwhy.model.pace import pace_of
from gpuwhy.report.losses import usual_loss
from gpuwhy.signals.identity import is_named_across_nodes, name_in_metrics

MOST_WORKLOADS = 128
_MOST_RANKS = 64
OTHER = "other"
# An ended job's last values stay for this many seconds, so that several scrapes see them, or at least two at the cap.
_KEPT_SECONDS, _KEPT_AT_LEAST = 300, 60


@dataclass(frozen=True, kw_only=True)
class WorkloadNames(Record):
    prefix = "workload"
    name: Annotated[str, Label()]
    group: Annotated[str, Label()]
    model: Annotated[str, Label()]
    driver_version: Annotated[str, Label()]
    info: Annotated[
        int, Gauge("The `name` and the `group` (account or namespace) that its scheduler gives it. Always 1.")
    ] = 1
    pace: Annotated[
        Breakdown,
        Gauge(
            "The mean pace of a job with such a name, once it has ended: `tokens`, `samples` or `steps` a second for"
            " each reporter, or else its `mfu`, or else the share of its time that was `not_lost`.",
            by="unit",
        ),
    ] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class WorkloadMetrics(Record):
    prefix = "workload"
    workload: Annotated[str, Label()]
    user: Annotated[str, Label()]
    gpu_held_seconds_total: Annotated[
        float, Counter("GPU time that the workload held while gpuwhy watched, allocated but unused GPUs included.")
    ]
    gpu_lost_seconds_total: Annotated[
        Breakdown, Counter("The part of the held time that it lost to this cause.", by="cause")
    ]
    gpu_unwatched_seconds_total: Annotated[
        float | None, Counter("Further GPU time that it held, in which its GPUs gave no busy share. Absent while 0.")
    ]
    energy_joules_total: Annotated[float | None, Counter("Its share of the energy that its GPUs used.")]
    counted_since_timestamp_seconds: Annotated[
        float, Gauge("When these counters were 0. It changes with a restart, and when a workload comes back.")
    ]
    gpus: Annotated[int, Gauge("How many of this node's GPUs it has held.")]
    start_timestamp_seconds: Annotated[float, Gauge("When it first held one.")]
    end_timestamp_seconds: Annotated[float | None, Gauge("When it last held one. Absent while it runs.")]
    idle_since_timestamp_seconds: Annotated[Breakdown, Gauge("Since when this GPU of its has done no work.", by="gpu")]
    names: WorkloadNames


@dataclass
class _Counted:
    """The running totals behind one workload's metrics. They were 0 at the time of day `since`."""

    since: float
    started: float
    last_seen: float
    is_running: bool = True
    time: GpuTime = field(default_factory=GpuTime)
    joules: float | None = None
    gpus: set[str] = field(default_factory=set)
    open_seconds: float = 0
    by_finding: dict[tuple[str, str, str], float] = field(default_factory=dict)
    """Holds the lost seconds that the findings' counters have published, by cause, pattern and confidence."""
    idle_since: Breakdown = field(default_factory=dict)
    names: WorkloadNames = WorkloadNames(name="", group="", model="", driver_version="")


class Counters:
    """Sums the accounts by workload and user. `records` holds the current metrics."""

    def __init__(self) -> None:
        self._counted: dict[tuple[str, str], _Counted] = {}
        self.records: tuple[WorkloadMetrics, ...] = ()
        self.findings = FindingCounters()
        self.nameless_findings = FindingCounters()
        """These count the same losses without the jobs' names, for a site that keeps those private."""
        self.ranks: tuple[RankMetrics, ...] = ()

    def take(self, jobs: list[OpenAccount], now: float) -> None:
        """Moves the accounts' uncounted time and energy into the counters. `now` is a time of day."""
        for counted in self._counted.values():
            counted.is_running, counted.open_seconds, counted.idle_since = False, 0, {}
        for job in jobs:
            account = job.account
            known = self._counted.get((account.workload, account.user))
            if account.ended is not None and known and known.last_seen == account.last_seen:
                known.names = _names(job)  # They hold its pace, which is known only now.
            if job.is_named and (account.ended is None or job.uncounted != GpuTime()):
                self._take_time(job, now)
        self._take_findings(jobs, now)
        self._take_ranks(jobs, now)
        self._counted = {
            key: each for key, each in self._counted.items() if each.is_running or now - each.last_seen < _KEPT_SECONDS
        }
        self.records = tuple(_record(*key, each) for key, each in self._counted.items())

    def reduced_accounts(self) -> list[Account]:
        """Returns the accounts that anyone who scrapes `/metrics` could put together."""
        return [_reduced_account(*key, each) for key, each in self._counted.items()]

    def _take_time(self, job: OpenAccount, now: float) -> None:
        account, counted = job.account, self._counted_for(job, now)
        counted.time.add_time(job.uncounted)
        if job.uncounted_joules is not None:
            counted.joules = (counted.joules or 0) + job.uncounted_joules
        job.uncounted, job.uncounted_joules = GpuTime(), None
        counted.started = min(counted.started, account.started)
        counted.last_seen = max(counted.last_seen, account.last_seen)
        counted.open_seconds += account.open_seconds
        for key, seconds in job.uncounted_findings.items():
            kind = (key.cause.value, key.pattern, key.confidence.value)
            counted.by_finding[kind] = counted.by_finding.get(kind, 0) + seconds
        if account.ended is None:
            counted.is_running = True
            counted.idle_since |= account.idle_since
        if counted is not self._counted.get((OTHER, "")):
            counted.names = _names(job)
        counted.gpus.update(each.uuid for each in account.devices)

    def _take_findings(self, jobs: list[OpenAccount], now: float) -> None:
        named = defaultdict[FindingMetrics, float](float)
        nameless = defaultdict[FindingMetrics, float](float)
        for job in (each for each in jobs if each.is_named):
            while job.uncounted_findings:
                key, seconds = job.uncounted_findings.popitem()
                named[JobFindingMetrics(**vars(key), workload=job.account.workload, user=job.account.user)] += seconds
                nameless[key] += seconds
        self.findings.add(named, now)
        self.nameless_findings.add(nameless, now)

    def _take_ranks(self, jobs: list[OpenAccount], now: float) -> None:
        named = (each for each in jobs if each.is_named and is_named_across_nodes(each.account.workload))
        newest_first = sorted(named, key=lambda each: -each.account.last_seen)
        self.ranks = tuple(
            islice((it for job in newest_first for it in job.ranks.records(job.account, now)), _MOST_RANKS)
        )

    def _counted_for(self, job: OpenAccount, now: float) -> _Counted:
        """Returns the totals of the job's workload.

        At the cap, a new workload replaces one that ended long enough ago. If there is none, it is counted under
        `other`, so that the sum over all workloads stays right.
        """
        account = job.account
        key = (account.workload, account.user)
        # A launch has the same name each time that it is started, so only new counters tell its runs apart.
        if (
            account.workload.startswith("launch:")
            and key in self._counted
            and self._counted[key].last_seen < account.started
        ):
            del self._counted[key]
        if key not in self._counted and len(self._counted) >= MOST_WORKLOADS:
            oldest = min(self._counted, key=lambda each: self._counted[each].last_seen)
            if now - self._counted[oldest].last_seen >= _KEPT_AT_LEAST:
                del self._counted[oldest]
            else:
                key = (OTHER, "")
        return self._counted.setdefault(key, _Counted(now, account.started, account.last_seen))


def _record(workload: str, user: str, counted: _Counted) -> WorkloadMetrics:
    return WorkloadMetrics(
        workload=workload,
        user=user,
        gpu_held_seconds_total=counted.time.held_seconds,
        gpu_lost_seconds_total=dict(counted.time.lost_seconds),
        gpu_unwatched_seconds_total=counted.time.unwatched_seconds or None,
        energy_joules_total=counted.joules,
        counted_since_timestamp_seconds=round(counted.since, 3),
        gpus=len(counted.gpus),
        start_timestamp_seconds=round(counted.started, 3),
        end_timestamp_seconds=None if counted.is_running else round(counted.last_seen, 3),
        idle_since_timestamp_seconds={gpu: round(at, 3) for gpu, at in counted.idle_since.items()},
        names=counted.names,
    )


def _names(job: OpenAccount) -> WorkloadNames:
    account = job.account
    awaits_a_verdict = account.open_seconds > 1
    is_final = account.ended is not None and not awaits_a_verdict
    pace = pace_of(account) if job.public_name and is_final else None
    return WorkloadNames(
        name=name_in_metrics(job.public_name),
        group=account.group,
        model=account.gpu_model,
        driver_version=account.settings.get("driver", ""),
        pace={pace.unit: pace.value} if pace else {},
    )


def _reduced_account(workload: str, user: str, counted: _Counted) -> Account:
    losses = (
        replace(usual_loss(cause, pattern or None), confidence=confidence, lost_seconds=seconds)
        for (cause, pattern, confidence), seconds in counted.by_finding.items()
    )
    account = Account(
        id=id_of(workload),
        workload=workload,
        user=user,
        name=counted.names.name,
        group=counted.names.group,
        gpu_model=counted.names.model,
        idle_since=dict(counted.idle_since),
        started=counted.started,
        ended=None if counted.is_running else counted.last_seen,
        last_seen=counted.last_seen,
        gpus=len(counted.gpus),
        open_seconds=counted.open_seconds,
        energy_joules=counted.joules,
        findings=summed_findings(losses),
        is_reduced=True,
    )
    account.add_time(counted.time)
    return account
