"""Steadies the verdicts over time, and keeps the ledger of lost GPU time."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from statistics import mode

from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.verdict import Confidence, Finding, Verdict
from gpuwhy.model.window import Window
from gpuwhy.signals.gpu_series import gpu_series

_LONGEST_SETTLING = 8.0
_WARMING_UP = Finding(cause=Cause.UNKNOWN, title="warming up")


@dataclass(frozen=True, kw_only=True)
class Tracked:
    verdict: Verdict
    lost_seconds: dict[Cause, float] = field(default_factory=dict)
    dissent: tuple[tuple[float, Cause], ...] = ()
    """When, and in favour of what, the window has disagreed since it last agreed."""
    counters: tuple[float, float] | None = None
    """The GPU's busy and observed seconds, as far as they are booked."""
    unsettled_seconds: float = 0
    """Time lost during the dissent. It goes to the cause that prevails."""


def advance(tracked: Iterable[Tracked], verdicts: Iterable[Verdict], window: Window) -> tuple[Tracked, ...]:
    before = {(each.verdict.gpu, each.verdict.uuid): each for each in tracked}
    readings = {series.latest.uuid: series.latest for series in gpu_series(window)}
    results = []
    for verdict in verdicts:
        state = before.get((verdict.gpu, verdict.uuid)) or Tracked(verdict=replace(verdict, finding=_WARMING_UP))
        settled = _settle(state, verdict, window)
        results.append(_book(settled, readings.get(verdict.uuid)))
    return tuple(results)


def _settle(state: Tracked, fresh: Verdict, window: Window) -> Tracked:
    held, found = state.verdict.finding, fresh.finding
    if found.cause is held.cause or fresh.busy_ratio is None:
        return replace(state, verdict=fresh, dissent=())
    dissent = (*state.dissent, (window.now, found.cause))
    usual = min(window.seconds / 3, _LONGEST_SETTLING)
    # There is nothing to hold on to before the first verdict on a job.
    holds_nothing = held.cause in (Cause.UNKNOWN, Cause.IDLE) and not held.evidence
    needed = found.settle_seconds if found.settle_seconds is not None else 0 if holds_nothing else usual
    recent = [cause for at, cause in dissent if at >= window.now - needed]
    first_found = next(at for at, cause in dissent if cause is found.cause)
    if window.now - first_found >= needed and mode(reversed(recent)) is found.cause:
        return replace(state, verdict=fresh, dissent=())
    if found.cause is Cause.HANG and window.now - dissent[0][0] >= usual:
        held = _perhaps(found)
    return replace(state, verdict=replace(fresh, finding=held), dissent=dissent[-1000:])


def unconfirmed(verdict: Verdict, window: Window) -> Verdict:
    """For one look without a history: a hang is named only if the window itself is long enough."""
    finding = verdict.finding
    seconds = max((each.samples[-1].at - each.samples[0].at for each in gpu_series(window)), default=0)
    if finding.cause is Cause.HANG and seconds + 2 < (finding.settle_seconds or 0):
        return replace(verdict, finding=_perhaps(finding))
    return verdict


def _perhaps(hang: Finding) -> Finding:
    title = f"{hang.title}; after {hang.settle_seconds:g} s that counts as a hang"
    return replace(hang, cause=Cause.UNKNOWN, title=title, confidence=Confidence.LOW, wasted_ratio=0)


def _book(state: Tracked, gpu: Gpu | None) -> Tracked:
    """From the GPU's own counters, so that no second is booked twice and the total cannot pass wall time."""
    if gpu is None or gpu.busy_seconds_total is None:
        return state
    counters = (gpu.busy_seconds_total, gpu.observed_seconds_total.get("busy", 0))
    busy, observed = (now - then for now, then in zip(counters, state.counters or counters, strict=True))
    finding = state.verdict.finding
    lost = state.unsettled_seconds + max(observed - max(busy, 0) * (1 - finding.wasted_ratio), 0)
    if state.dissent:
        return replace(state, counters=counters, unsettled_seconds=lost)
    booked = {finding.cause: state.lost_seconds.get(finding.cause, 0) + lost} if finding.cause is not Cause.NONE else {}
    return replace(state, counters=counters, unsettled_seconds=0, lost_seconds=state.lost_seconds | booked)
