"""Keeps counters from going backwards when the kernel's wrap, jitter or start again."""

import operator
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from gpuwhy.model.metric import Breakdown, Counter, Record, layout_of

R = TypeVar("R", bound=Record)
Key = tuple[str, str]
"""A field, and the value of its `by` label."""

_FORGET_AFTER = 3600.0


@dataclass
class _Memory:
    seen_at: float
    raw: dict[str, Breakdown] = field(default_factory=dict)
    """By field."""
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
        changes = self._corrections(layout.counters, held, identity, now) if layout.counters else {}
        for attribute, _ in layout.children:
            if isinstance(child := held[attribute], tuple):
                children = tuple([self._steady(each, identity, now) for each in child])
                if any(map(operator.is_not, children, child)):
                    changes[attribute] = children
            elif child is not None and (steady := self._steady(child, identity, now)) is not child:
                changes[attribute] = steady
        return replace(record, **changes) if changes else record

    def _corrections(
        self, kinds: dict[str, Counter], held: dict[str, Any], identity: tuple[Any, ...], now: float
    ) -> dict[str, Any]:
        counts = {
            name: held[name] if kind.by else {"": held[name]} for name, kind in kinds.items() if held[name] is not None
        }
        memory = self._records.get(identity)
        if memory is None:
            if not any(counts.values()):
                return {}
            memory = self._records[identity] = _Memory(now, {name: {} for name in kinds})
        memory.seen_at, raw = now, memory.raw
        fallen = [
            name
            for name, parts in counts.items()
            for part, value in parts.items()
            if value < raw[name].get(part, value)
        ]
        if not (fallen or memory.has_fallen):
            for name, parts in counts.items():
                raw[name].update(parts)
            return {}
        if not memory.has_fallen:
            memory.has_fallen = True
            memory.steady = {(name, part): value for name, parts in raw.items() for part, value in parts.items()}
        # A fall in a counter that cannot wrap means that the whole device started again.
        restarted = any(kinds[name].wraps_at is None for name in fallen)
        changes = {}
        for name, parts in counts.items():
            steady = {
                part: _advance(memory, (name, part), kinds[name], value, restarted) for part, value in parts.items()
            }
            if steady != parts:
                changes[name] = steady if kinds[name].by else steady[""]
        return changes


def _advance(memory: _Memory, key: Key, kind: Counter, value: float, restarted: bool) -> float:
    raw, part = memory.raw[key[0]], key[1]
    fall = raw.get(part, value) - value
    if not 0 < fall < kind.jitter:
        raw[part] = value
        if fall > 0:
            span = kind.wraps_at or 0
            wrapped = not restarted and span / 2 < fall < span
            memory.offset[key] = memory.offset.get(key, 0) + (span if wrapped else fall)
    # The highest so far, so that rounding cannot step back either.
    memory.steady[key] = max(value + memory.offset.get(key, 0), memory.steady.get(key, 0))
    return memory.steady[key]
