"""A metric is declared once, as an annotation on the field that holds its value."""

from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, get_args, get_type_hints


@dataclass(frozen=True)
class Gauge:
    help: str
    by: str | None = None
    """The label for the keys, where the field holds a mapping."""


@dataclass(frozen=True)
class Counter:
    help: str
    by: str | None = None
    wraps_at: float | None = None
    """Where the kernel's counter starts again from zero."""
    jitter: float = 0
    """A fall smaller than this is noise, not a reset."""


@dataclass(frozen=True)
class Histogram:
    """For a field that holds a Distribution."""

    help: str
    by: None = None


@dataclass(frozen=True)
class Distribution:
    buckets: tuple[tuple[float, float], ...]
    """Finite upper bounds, rising, each with the count of values up to it."""
    count: float
    total: float


@dataclass(frozen=True)
class Label:
    """Marks a field that labels every metric of its record, and of the records inside it."""


@dataclass(frozen=True, kw_only=True)
class Record:
    """A field with a Gauge, Counter or Histogram annotation is published as `gpuwhy_<prefix>_<field>`."""

    prefix: ClassVar[str] = ""


@dataclass(frozen=True)
class MetricField:
    attribute: str
    name: str
    kind: Gauge | Counter | Histogram


@dataclass(frozen=True)
class Layout:
    labels: tuple[str, ...]
    metrics: tuple[MetricField, ...]
    children: tuple[tuple[str, type[Record]], ...]


_LAYOUTS: dict[type[Record], Layout] = {}


def layout_of(record_type: type[Record]) -> Layout:
    if record_type not in _LAYOUTS:
        _LAYOUTS[record_type] = _read_layout(record_type)
    return _LAYOUTS[record_type]


def _read_layout(record_type: type[Record]) -> Layout:
    hints = get_type_hints(record_type, include_extras=True)
    labels, metrics, children = [], [], []
    for field in fields(record_type):
        hint = hints[field.name]
        mark = getattr(hint, "__metadata__", (None,))[0]
        if isinstance(mark, Label):
            labels.append(field.name)
        elif isinstance(mark, Gauge | Counter | Histogram):
            name = "_".join(filter(None, ("gpuwhy", record_type.prefix, field.name)))
            metrics.append(MetricField(field.name, name, mark))
        else:
            children += [(field.name, child) for child in _record_types(hint)]
    return Layout(tuple(labels), tuple(metrics), tuple(children))


def _record_types(hint: Any) -> Iterator[type[Record]]:
    if isinstance(hint, type) and issubclass(hint, Record):
        yield hint
    for argument in get_args(hint):
        yield from _record_types(argument)


def values_of(record: Record) -> Iterator[tuple[MetricField, dict[str, str], float]]:
    """Every known value in a record and the records inside it, with its labels."""
    return _values_of(record, {})


def _values_of(record: Record, inherited: dict[str, str]) -> Iterator[tuple[MetricField, dict[str, str], float]]:
    layout = layout_of(type(record))
    labels = inherited | {name: str(getattr(record, name)) for name in layout.labels}
    for metric in layout.metrics:
        value = getattr(record, metric.attribute)
        if value is None:
            continue
        if isinstance(value, Distribution):
            bucket = replace(metric, name=f"{metric.name}_bucket")
            for bound, count in (*value.buckets, ("+Inf", value.count)):
                yield bucket, labels | {"le": str(bound)}, count
            yield replace(metric, name=f"{metric.name}_count"), labels, value.count
            yield replace(metric, name=f"{metric.name}_sum"), labels, value.total
        elif metric.kind.by is None:
            yield metric, labels, value
        else:
            for key, item in value.items():
                yield metric, labels | {metric.kind.by: key}, item
    for attribute, _ in layout.children:
        held = getattr(record, attribute)
        for child in held if isinstance(held, tuple) else (held,):
            if child is not None:
                yield from _values_of(child, labels)


def declared_in(
    record_type: type[Record], inherited: tuple[str, ...] = ()
) -> Iterator[tuple[MetricField, tuple[str, ...]]]:
    """Every metric that a record type can publish, with its label names."""
    layout = layout_of(record_type)
    labels = tuple(dict.fromkeys(inherited + layout.labels))
    for metric in layout.metrics:
        yield metric, labels + ((metric.kind.by,) if metric.kind.by else ())
    for _, child in layout.children:
        yield from declared_in(child, labels)


Breakdown = dict[str, float]
"""The values of one metric by its `by` label. An unknown value has no key."""


def known(**values: float | None) -> Breakdown:
    return {key: value for key, value in values.items() if value is not None}
