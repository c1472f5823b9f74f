"""Defines the readings of the host's CPUs and its pressure stall information."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Record


@dataclass(frozen=True, kw_only=True)
class CpuTimes(Record):
    prefix = "cpu"
    # The kernel's iowait and idle figures can step back a little between reads.
    seconds_total: Annotated[Breakdown, Counter("CPU time by mode, summed over all cores.", by="mode", jitter=3)]
    cores: Annotated[int | None, Gauge("Online logical CPUs.")] = None
    runnable_tasks: Annotated[int | None, Gauge("Threads running or waiting for a CPU.")] = None
    blocked_tasks: Annotated[int | None, Gauge("Threads waiting for I/O.")] = None
    per_core: dict[int, tuple[float, float]] = field(default_factory=dict)
    """Maps each core's number to its busy seconds and its total seconds."""


@dataclass(frozen=True, kw_only=True)
class Governors(Record):
    prefix = "cpu"
    governor_cores: Annotated[Breakdown, Gauge("Logical CPUs under each frequency governor.", by="governor")]


@dataclass(frozen=True, kw_only=True)
class Pressure(Record):
    prefix = "pressure"
    waiting_seconds_total: Annotated[
        Breakdown, Counter("Time some task waited for `cpu`, `memory` or `io` (PSI some).", by="resource")
    ]
    stalled_seconds_total: Annotated[
        Breakdown, Counter("Time all non-idle tasks waited for `memory` or `io` (PSI full).", by="resource")
    ]
