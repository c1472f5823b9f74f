"""Arithmetic on one thing's readings over the window."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from gpuwhy.model.metric import Breakdown, Record, layout_of
from gpuwhy.model.window import Sample

T = TypeVar("T")
R = TypeVar("R", bound=Record)


@dataclass(frozen=True)
class Series(Generic[T]):
    samples: Sequence[Sample[T]]

    @property
    def latest(self) -> T:
        return self.samples[-1].value

    def rate(self, counter: Callable[[T], float | None]) -> float | None:
        """The increase per second, if the counter is known now and was known before."""
        if not self.samples or (end := counter(self.latest)) is None:
            return None
        for sample in self.samples:
            start = counter(sample.value)
            seconds = self.samples[-1].at - sample.at
            if start is not None and seconds > 0:
                return (end - start) / seconds if end >= start else None
        return None

    def rates(self, counters: Callable[[T], Breakdown]) -> Breakdown:
        """The same for each key."""
        rates: Breakdown = {}
        ends = dict(counters(self.latest)) if self.samples else {}
        for sample in self.samples:
            if ends and (seconds := self.samples[-1].at - sample.at) > 0:
                for key, start in counters(sample.value).items():
                    if key in ends and (end := ends.pop(key)) >= start:
                        rates[key] = (end - start) / seconds
        return rates


def each_series(samples: Sequence[Sample[T]], parts: Callable[[T], Iterable[R]]) -> list[Series[R]]:
    """A series for each part (disk, port, GPU) of the newest reading. Parts are told apart by their labels."""
    found: dict[object, list[Sample[R]]] = {}
    current: list[list[Sample[R]]] = []
    for sample in samples:
        current = []
        for part in parts(sample.value):
            history = found.setdefault(layout_of(type(part)).identity(part), [])
            history.append(Sample(sample.at, part))
            current.append(history)
    return [Series(history) for history in current]


def quotient(numerator: float | None, denominator: float | None) -> float | None:
    return None if numerator is None or not denominator else numerator / denominator


def share(part: float | None, whole: float | None) -> float | None:
    """A quotient that can pass 1 only because its two sides were read moments apart."""
    value = quotient(part, whole)
    return None if value is None else min(value, 1.0)


def total(values: Breakdown) -> float | None:
    return sum(values.values()) if values else None


def weighted_mean(pairs: Iterable[tuple[float, float]]) -> float:
    pairs = list(pairs)
    total = sum(weight for weight, _ in pairs)
    return sum(weight * value for weight, value in pairs) / total if total else 0
