"""Keeps counters from going backwards when the kernel's wrap, jitter or start again."""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gpuwhy.model.metric import Counter, Record, layout_of

R = TypeVar("R", bound=Record)

_FORGET_AFTER = 3600.0


@dataclass
class _Memory:
    seen_at: float
    raw: dict[tuple[str, str], float] = field(default_factory=dict)
    offset: dict[tuple[str, str], float] = field(default_factory=dict)
    steady: dict[tuple[str, str], float] = field(default_factory=dict)


class SteadyCounters:
    """Passes counters through unchanged until one falls. The interval in which one was reset counts nothing."""

    def __init__(self) -> None:
        self._records: dict[tuple[Any, ...], _Memory] = {}

    def __call__(self, reading: R, now: float) -> R:
        self._records = {key: kept for key, kept in self._records.items() if now - kept.seen_at < _FORGET_AFTER}
        return self._steady(reading, (), now)

    def _steady(self, record: R, parent: tuple[Any, ...], now: float) -> R:
        layout = layout_of(type(record))
        identity = (*parent, type(record), *(getattr(record, label) for label in layout.labels))
        changes = self._corrections(record, identity, now)
        for attribute, _ in layout.children:
            held = getattr(record, attribute)
            if isinstance(held, tuple):
                changes[attribute] = tuple(self._steady(child, identity, now) for child in held)
            elif held is not None:
                changes[attribute] = self._steady(held, identity, now)
        return replace(record, **changes) if changes else record

    def _corrections(self, record: Record, identity: tuple[Any, ...], now: float) -> dict[str, Any]:
        counters = _counters_of(record)
        if not counters:
            return {}
        memory = self._records.setdefault(identity, _Memory(now))
        memory.seen_at = now
        # A fall in a counter that cannot wrap means that the whole device started again.
        restarted = any(
            kind.wraps_at is None and value < memory.raw.get(key, value) for key, (kind, value) in counters.items()
        )
        changes: dict[str, Any] = {}
        for key, (kind, value) in counters.items():
            steady = _advance(memory, key, kind, value, restarted)
            if steady != value:
                attribute, part = key
                if kind.by is None:
                    changes[attribute] = steady
                else:
                    changes.setdefault(attribute, dict(getattr(record, attribute)))[part] = steady
        return changes


def _counters_of(record: Record) -> dict[tuple[str, str], tuple[Counter, float]]:
    counters = {}
    for metric in layout_of(type(record)).metrics:
        value = getattr(record, metric.attribute)
        if isinstance(metric.kind, Counter) and value is not None:
            for part, item in value.items() if metric.kind.by else (("", value),):
                counters[metric.attribute, part] = (metric.kind, item)
    return counters


def _advance(memory: _Memory, key: tuple[str, str], kind: Counter, value: float, restarted: bool) -> float:
    fall = memory.raw.get(key, value) - value
    if not 0 < fall < kind.jitter:
        memory.raw[key] = value
        if fall > 0:
            span = kind.wraps_at or 0
            wrapped = not restarted and span / 2 < fall < span
            memory.offset[key] = memory.offset.get(key, 0) + (span if wrapped else fall)
    # The highest so far, so that rounding cannot step back either.
    memory.steady[key] = max(value + memory.offset.get(key, 0), memory.steady.get(key, 0))
    return memory.steady[key]
