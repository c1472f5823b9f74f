"""Defines the window, which holds the recent readings of every source. Sampling hands it to the pure layers."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Generic, NamedTuple, TypeVar

from gpuwhy.model.gpu import GPU_READINGS
from gpuwhy.model.metric import Record

T_co = TypeVar("T_co", covariant=True)
R = TypeVar("R", bound=Record)


class SourceState(StrEnum):
    OK = "ok"
    STARTING = "starting"
    ABSENT = "absent"
    """The machine has no such hardware or feature, or the source is not configured. That is no fault."""
    DENIED = "denied"
    FAILED = "failed"
    STALE = "stale"


class Sample(NamedTuple, Generic[T_co]):
    at: float
    """Is the time of the reading, in seconds on the monotonic clock."""
    value: T_co


@dataclass(frozen=True, kw_only=True)
class Poll:
    source: str
    at: float
    duration_seconds: float
    state: SourceState
    reason: str = ""
    errors: int = 0
    dropped_values: int = 0
    reading: Record | None = None


@dataclass(frozen=True, kw_only=True)
class History:
    """Holds one source's readings, oldest first. They are current only while the state is `ok`."""

    name: str
    state: SourceState
    samples: tuple[Sample[Any], ...] = ()
    reason: str = ""
    duration_seconds: float | None = None
    errors: int = 0
    dropped_values: int = 0

    @property
    def is_troubled(self) -> bool:
        return self.state in (SourceState.DENIED, SourceState.FAILED, SourceState.STALE)


@dataclass(frozen=True)
class Window:
    """Holds each source's history under the type of its readings, for the `seconds` up to the monotonic time `now`."""

    now: float
    seconds: float
    histories: Mapping[type[Record], History]
    replayed: str = ""
    """Describes the recording that the readings come from, and is empty if they are live."""

    @property
    def gpu_drivers(self) -> list[History]:
        return [history for kind, history in self.histories.items() if kind in GPU_READINGS]

    def samples(self, reading: type[R]) -> tuple[Sample[R], ...]:
        """Returns a source's current readings. A failing source has none, so that old values are not served."""
        history = self.histories.get(reading)
        return history.samples if history and history.state is SourceState.OK else ()

    def latest(self, reading: type[R]) -> R | None:
        samples = self.samples(reading)
        return samples[-1].value if samples else None

    def last_known(self, reading: type[R]) -> R | None:
        """Returns the newest reading even if the source is failing, so that what can no longer be read can be named."""
        history = self.histories.get(reading)
        value: R | None = history.samples[-1].value if history and history.samples else None
        return value
