"""Builds a job's findings from `gpuwhy_gpu_finding_lost_seconds_total`, for nodes that do not tell them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from gpuwhy.history.prometheus_api import PrometheusApi, TimeRange, quoted, regex_escaped
from gpuwhy.history.sums import summed_findings
from gpuwhy.model.account import Account, GpuTime, Loss
from gpuwhy.report.losses import usual_loss
from gpuwhy.text import printable

_JOBS_AT_ONCE = 20
# A series keeps its last value for 5 minutes, so the coarsest step cannot miss it.
_KEPT_SECONDS, _FINEST_STEP, _COARSEST_STEP, _STEPS = 300, 10, 240, 2000
# A loss reaches Prometheus up to this many seconds late, since it waits for its verdict and for a scrape.
_DELAY_SECONDS = 120

Counted = dict[tuple[str, str, str], list[Loss]]
"""The key is the node, the workload and the user."""


def counted_findings(api: PrometheusApi, jobs: Sequence[Account], during: TimeRange) -> Counted:
    found: Counted = defaultdict(list)
    ranked = sorted(jobs, key=lambda each: each.started)
    for first in range(0, len(ranked), _JOBS_AT_ONCE):
        some = ranked[first : first + _JOBS_AT_ONCE]
        start = max(some[0].started - _DELAY_SECONDS, during.start)
        end = min(max(each.last_seen for each in some) + _KEPT_SECONDS, during.end)
        step = round(min(max((end - start) / _STEPS, _FINEST_STEP), _COARSEST_STEP))
        # A subquery's steps are multiples of the step, so only a later end includes the latest samples.
        for labels, seconds in api.over_time("sum", _growth(some, step), TimeRange(start, end + step), step):
            node, workload, user, cause, pattern, confidence = (
                printable(labels.get(name, ""))
                for name in ("instance", "workload", "user", "cause", "pattern", "confidence")
            )
            loss = replace(usual_loss(cause, pattern or None), lost_seconds=seconds)
            found[node, workload, user].append(replace(loss, confidence=confidence or loss.confidence))
    return found


def _growth(jobs: Iterable[Account], step: int) -> str:
    """Returns the PromQL for the time that each finding has cost in the last step.

    A series ends after its last loss and may start again from 0, at any value by the time it is scraped. `increase()`
    would miss that. So a series that is new or has fallen counts whole, but for no more than one GPU can lose in a
    step: after a failed scrape, an old series looks new too.
    """
    names = "|".join(regex_escaped(each.workload) + "(_[0-9]+)?" * bool(each.tasks) for each in jobs)
    lost = f"gpuwhy_gpu_finding_lost_seconds_total{{workload=~{quoted(names)}}}"
    grown = f"({lost} - {lost} offset {step}s) >= 0 unless resets({lost}[{step}s]) > 0"
    new = f"clamp_max({lost}, {step + _DELAY_SECONDS})"
    return f"sum by (instance, workload, user, cause, pattern, confidence) (({grown}) or {new})"


def joined(job: Account, parts: Iterable[Account], counted: Counted, told: Mapping[str, list[Account]]) -> list[Loss]:
    """Returns a job's findings: those that its nodes have `told`, and the counted ones of its other `parts`."""
    findings = summed_findings(loss for accounts in told.values() for each in accounts for loss in each.findings)
    # A node's words have evidence, so they are kept even where the counters have a higher confidence.
    words = {(each.cause, each.pattern): each for each in findings}
    for part in parts:
        if (node := part.nodes[0].name) not in told:
            # A pod's first losses have no user.
            own = (loss for user in {part.user, ""} for loss in counted.get((node, part.workload, user), ()))
            findings += [
                words.get((each.cause, each.pattern), each).with_seconds(each.lost_seconds)
                for each in _scaled(part, own)
            ]
    return _scaled(job, findings)


def _scaled(time: GpuTime, losses: Iterable[Loss]) -> list[Loss]:
    """Adjusts findings to add up to the seconds that Prometheus has for each cause.

    Findings that add up to more are scaled down. Seconds that they leave unexplained get the cause's usual words.
    """
    findings = summed_findings(each for each in losses if each.lost_seconds > 0 and time.lost_seconds.get(each.cause))
    for cause, seconds in time.lost_seconds.items():
        if (explained := sum(each.lost_seconds for each in findings if each.cause == cause)) > seconds:
            factor = seconds / explained
            findings = [it.with_seconds(it.lost_seconds * factor) if it.cause == cause else it for it in findings]
        if seconds - explained > 0.01:
            findings.append(replace(usual_loss(cause), lost_seconds=seconds - explained))
    return summed_findings(findings)
