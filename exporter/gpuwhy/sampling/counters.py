"""Keeps counters from going backwards when the kernel's wrap, jitter or start again."""

import operator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gpuwhy.model.metric import Counter, Record, layout_of

R = TypeVar("R", bound=Record)
Key = tuple[str, str]
"""A field, and the value of its `by` label."""

_FORGET_AFTER = 3600.0


@dataclass
class _Memory:
    seen_at: float
    raw: dict[Key, float] = field(default_factory=dict)
    offset: dict[Key, float] = field(default_factory=dict)
    steady: dict[Key, float] = field(default_factory=dict)
    has_fallen: bool = False


class SteadyCounters:
    """Passes counters through unchanged until one falls. The interval in which one was reset counts nothing."""

    def __init__(self) -> None:
        self._records: dict[tuple[Any, ...], _Memory] = {}
        self._tidied_at = 0.0

    def __call__(self, reading: R, now: float) -> R:
        if now - self._tidied_at > 60:
            self._records = {key: kept for key, kept in self._records.items() if now - kept.seen_at < _FORGET_AFTER}
            self._tidied_at = now
        return self._steady(reading, (), now)

    def _steady(self, record: R, parent: tuple[Any, ...], now: float) -> R:
        layout, held = layout_of(type(record)), vars(record)
        identity = (parent, type(record), layout.identity(record))
        changes = self._corrections(record, identity, now)
        for attribute, _ in layout.children:
            if isinstance(child := held[attribute], tuple):
                children = tuple([self._steady(each, identity, now) for each in child])
                if any(map(operator.is_not, children, child)):
                    changes[attribute] = children
            elif child is not None and (steady := self._steady(child, identity, now)) is not child:
                changes[attribute] = steady
        return replace(record, **changes) if changes else record

    def _corrections(self, record: Record, identity: tuple[Any, ...], now: float) -> dict[str, Any]:
        kinds, values = layout_of(type(record)).counters, dict[Key, float]()
        for attribute, kind in kinds.items():
            if (value := getattr(record, attribute)) is not None:
                values.update(
                    {(attribute, part): each for part, each in value.items()} if kind.by else {(attribute, ""): value}
                )
        if not values:
            return {}
        memory = self._records.get(identity) or self._records.setdefault(identity, _Memory(now))
        memory.seen_at = now
        fallen = [key for key, value in values.items() if value < memory.raw.get(key, value)]
        if not (fallen or memory.has_fallen):
            memory.raw.update(values)
            return {}
        if not memory.has_fallen:
            memory.has_fallen, memory.steady = True, dict(memory.raw)
        # A fall in a counter that cannot wrap means that the whole device started again.
        restarted = any(kinds[attribute].wraps_at is None for attribute, _ in fallen)
        changes: dict[str, Any] = {}
        for (attribute, part), value in values.items():
            if (steady := _advance(memory, (attribute, part), kinds[attribute], value, restarted)) == value:
                continue
            if kinds[attribute].by is None:
                changes[attribute] = steady
            else:
                changes.setdefault(attribute, dict(getattr(record, attribute)))[part] = steady
        return changes


def _advance(memory: _Memory, key: Key, kind: Counter, value: float, restarted: bool) -> float:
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
