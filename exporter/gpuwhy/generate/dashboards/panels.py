"""Defines dashboards and their panels as plain data. `grafana/` turns them into Grafana's JSON."""

from collections.abc import Mapping
from dataclasses import dataclass, field

GOOD, NOTICE, WARNING, BAD, NEUTRAL = "green", "yellow", "orange", "red", "text"
CLEAR = "transparent"
SAME_GPU = "on (job, instance, gpu, uuid)"


@dataclass(frozen=True)
class Steps:
    base: str = NEUTRAL
    above: tuple[tuple[float, str], ...] = ()


@dataclass(frozen=True)
class Word:
    text: str
    colour: str | None = None


@dataclass(frozen=True, kw_only=True)
class Panel:
    title: str
    description: str
    unit: str
    queries: dict[str, str]
    """Maps each legend to its PromQL."""
    width: int
    steps: Steps = field(default_factory=Steps)
    absent: str = "No data"
    """This text is shown if the queries return nothing, as when the hardware or the traffic is not there."""


@dataclass(frozen=True, kw_only=True)
class Stat(Panel):
    """Shows the current value as one large number."""


@dataclass(frozen=True, kw_only=True)
class Chart(Panel):
    """Shows values over time. `top` fixes the upper end of the axis."""

    band: bool = False
    """If true, the areas between the thresholds are filled. Otherwise the thresholds are drawn as lines."""
    top: float | None = None
    stacked: bool = False
    colours: Mapping[str, str] = field(default_factory=dict)
    """Maps the last words of a legend to the colour of its line."""


@dataclass(frozen=True, kw_only=True)
class Timeline(Panel):
    """Shows each series' state over time, with a word in place of each value."""

    words: Mapping[float | str, Word]


@dataclass(frozen=True)
class DashboardLink:
    """Links a cell to another dashboard, and passes the cell's value as one of its variables."""

    dashboard: str
    variable: str


@dataclass(frozen=True)
class Key:
    title: str
    pixels: int | None = None
    link: DashboardLink | None = None
    words: Mapping[float | str, Word] = field(default_factory=dict)
    comes_last: bool = False
    """If true, the column stands after the value columns, and otherwise before them."""


@dataclass(frozen=True, kw_only=True)
class Column:
    title: str
    query: str
    unit: str = "none"
    steps: Steps | None = None
    words: Mapping[float | str, Word] = field(default_factory=dict)
    pixels: int | None = None


@dataclass(frozen=True, kw_only=True)
class Table:
    title: str
    description: str
    keys: dict[str, Key]
    """These labels identify a row."""
    columns: tuple[Column, ...]
    width: int
    height: int = 8
    absent: str
    details: dict[str, Key] = field(default_factory=dict)
    """These further labels come from `details_query`, which must have one series for each row."""
    details_query: str = ""
    highest_first: str | None = None
    """The rows are sorted by the column of this title, in descending order."""


@dataclass(frozen=True)
class Row:
    title: str
    panels: tuple[Panel | Table, ...]


@dataclass(frozen=True, kw_only=True)
class Dashboard:
    name: str
    description: str
    rows: tuple[Row, ...]
    shows_all_nodes: bool = False
    has_workload: bool = False
    price: float | None = None
    reaches_back: str = "1h"
    step_seconds: float | None = None
    """A dashboard that draws recorded series sets this to the interval of the recording rules."""


NODE = Key("Node", 170, DashboardLink("node", "instance"))
WORKLOAD = Key("Workload", 220, DashboardLink("workload", "workload"))
GPU = Key("GPU", 55)


def selector(name: str, *matchers: str) -> str:
    """Selects a series by its full name, for the Prometheus job and the nodes that are chosen on the dashboard."""
    return name + "{" + ", ".join(('job=~"$job"', 'instance=~"$instance"', *matchers)) + "}"


def series(name: str, *matchers: str) -> str:
    """Selects one of the exporter's metrics, named without the prefix `gpuwhy_`."""
    return selector(f"gpuwhy_{name}", *matchers)


def rate(name: str, *matchers: str) -> str:
    return f"rate({series(name, *matchers)}[$__rate_interval])"


def limit(value: float, colour: str = WARNING) -> Steps:
    """Returns steps that warn from this value up. A step includes its own value, so a limit of 0 is raised a little."""
    return Steps(GOOD, ((value or 1e-9, colour),))


def floor(value: float) -> Steps:
    """Returns steps that warn below this value."""
    return Steps(WARNING, ((value, GOOD),))
