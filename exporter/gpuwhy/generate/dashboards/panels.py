"""Dashboards as plain data. `grafana.py` turns them into Grafana's JSON."""

from dataclasses import dataclass, field

GOOD, NOTICE, WARNING, BAD, NEUTRAL = "green", "yellow", "orange", "red", "text"
CLEAR = "transparent"


@dataclass(frozen=True)
class Steps:
    """A base colour, and the colour that starts at each threshold."""

    base: str = NEUTRAL
    above: tuple[tuple[float, str], ...] = ()


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str
    description: str
    unit: str
    queries: dict[str, str]
    """PromQL by legend."""
    width: int
    steps: Steps = field(default_factory=Steps)
    absent: str = "No data"
    """What shows when the hardware or the traffic is not there."""


@dataclass(frozen=True, kw_only=True)
class Stat(Panel):
    """The value now."""


@dataclass(frozen=True, kw_only=True)
class Chart(Panel):
    band: bool = False
    """Fills between the thresholds instead of only drawing them as lines."""
    top: float | None = None


@dataclass(frozen=True, kw_only=True)
class Column:
    title: str
    query: str
    unit: str
    steps: Steps | None = None
    words: dict[float, str] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    description: str
    keys: dict[str, str]
    """The titles of the labels that make a row."""
    widths: dict[str, int]
    """Pixels, by label."""
    columns: tuple[Column, ...]
    width: int
    height: int
    absent: str
    details: dict[str, str] = field(default_factory=dict)
    """The titles of further labels, taken from `details_query`."""
    details_query: str = ""


@dataclass(frozen=True)
class Row:
    title: str
    panels: tuple[Panel | Table, ...]


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    uid: str
    title: str
    description: str
    rows: tuple[Row, ...]


def series(name: str, *matchers: str) -> str:
    selector = ", ".join(('job=~"$job"', 'instance=~"$instance"', *matchers))
    return f"gpuwhy_{name}{{{selector}}}"


def rate(name: str, *matchers: str) -> str:
    return f"rate({series(name, *matchers)}[$__rate_interval])"


def limit(value: float, colour: str = WARNING) -> Steps:
    """Colours what lies above the value. Grafana's steps include their own value, so 0 needs a nudge."""
    return Steps(GOOD, ((value or 1e-9, colour),))


def floor(value: float) -> Steps:
    return Steps(WARNING, ((value, GOOD),))
