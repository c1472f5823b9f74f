"""Steadies the verdicts over time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from statistics import mode

from gpuwhy.diagnosis import figures
from gpuwhy.diagnosis.finding import Confidence, Finding, Verdict
from gpuwhy.diagnosis.ledger import Ledger
from gpuwhy.diagnosis.procedure import verdicts
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts

_WARMING_UP = Finding(Cause.UNKNOWN, rule="warming_up")


@dataclass(frozen=True, kw_only=True)
class Tracked:
    verdict: Verdict
    ledger: Ledger = field(default_factory=Ledger)
    dissent: tuple[tuple[float, Cause], ...] = ()
    """When, and in favour of what, the window has disagreed since it last agreed."""


def advance(tracked: Iterable[Tracked], gpus: Sequence[GpuFacts]) -> tuple[Tracked, ...]:
    before = {(each.verdict.gpu.gpu, each.verdict.gpu.uuid): each for each in tracked}
    pairs = zip(gpus, verdicts(gpus), strict=True)
    return tuple(follow(before.get((facts.gpu.gpu, facts.gpu.uuid)), facts, verdict) for facts, verdict in pairs)


def follow(state: Tracked | None, facts: GpuFacts, fresh: Verdict) -> Tracked:
    state = _settle(state or Tracked(verdict=replace(fresh, finding=_WARMING_UP)), fresh, facts)
    return replace(state, ledger=state.ledger.booked(facts, state.verdict.finding, not state.dissent))


def _settle(state: Tracked, fresh: Verdict, facts: GpuFacts) -> Tracked:
    held, found, now = state.verdict.finding, fresh.finding, facts.host.now
    if found.cause is held.cause or fresh.busy_ratio is None:
        return replace(state, verdict=fresh, dissent=())
    dissent = (*state.dissent, (now, found.cause))
    usual = min(facts.host.window_seconds / 3, figures.LONGEST_SETTLING_SECONDS)
    # There is nothing to hold on to before the first verdict on a job.
    holds_nothing = held.cause in (Cause.UNKNOWN, Cause.IDLE) and not held.evidence
    needed = found.settle_seconds if found.settle_seconds is not None else 0 if holds_nothing else usual
    recent = [cause for at, cause in dissent if at >= now - needed]
    first_found = next(at for at, cause in dissent if cause is found.cause)
    if now - first_found >= needed and mode(reversed(recent)) is found.cause:
        return replace(state, verdict=fresh, dissent=())
    if found.cause is Cause.HANG and now - dissent[0][0] >= usual:
        held = _perhaps(found)
    return replace(state, verdict=replace(fresh, finding=held), dissent=dissent[-1000:])


def unconfirmed(verdict: Verdict, seconds: float) -> Verdict:
    """For one look without a history: a hang is named only if the look itself is long enough."""
    finding = verdict.finding
    if finding.cause is Cause.HANG and seconds + 2 < (finding.settle_seconds or 0):
        return replace(verdict, finding=_perhaps(finding))
    return verdict


def _perhaps(hang: Finding) -> Finding:
    return replace(hang, cause=Cause.UNKNOWN, confidence=Confidence.LOW, wasted_ratio=0)
