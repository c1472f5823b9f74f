"""Defines the Python stacks of the processes that a verdict blames.

They hold a job's own text, so no field is a metric.
"""

from dataclasses import dataclass
from enum import StrEnum

from gpuwhy.model.metric import Record

# This leaves room for the longest path that is sampled, even if a recording had to escape each of its characters.
_LONGEST_TEXT = 3000


@dataclass(frozen=True, kw_only=True)
class StackTarget:
    pid: int
    workers: tuple[int, ...] = ()
    """Lists the pids of the worker processes that are blamed. Each burst samples one of them."""
    gpu_busy: float | None = None
    """Is the GPU's busy share in the verdict that asks for the stacks."""
    is_urgent: bool = False
    """Is true if no sample yet is from a time when the GPU waited as it does now, as when a rare stall begins,
    or if none is from the blamed workers."""


class StackFailure(StrEnum):
    NO_PY_SPY = "no_py_spy"
    DENIED = "denied"
    NOT_PYTHON = "not_python"
    UNKNOWN_PYTHON = "unknown_python"
    OTHER_NAMESPACE = "other_namespace"
    ENDED = "ended"
    FAILED = "failed"
    """The sampler crashed, or was ended for passing its limit of time or memory."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Frame:
    file: str
    """Is the whole path for the job's own code. A library's path starts at its package, as in `torch/_tensor.py`."""
    function: str
    library: str | None = None
    """Names the package, or is `python` for the standard library and generated code, or None for the job's own code."""
    line: int = 0
    """Is known only for the job's own code, as are `source` and `loops`."""
    source: str | None = None
    loops: tuple[int, ...] = ()
    """Lists the lines at which the loops around this line begin, within its function."""

    @property
    def name(self) -> str:
        """Returns the function's name without the enclosing classes and functions, which only Python 3.11+ gives."""
        return self.function.rpartition(".")[2]


@dataclass(frozen=True, kw_only=True)
class ThreadStacks:
    """Holds the stacks that were seen in one thread during a burst."""

    tid: int | None = None
    """Is the kernel's id of the thread, which is known only if the job runs Python 3.11 or newer."""
    is_first: bool = False
    """Is true for the thread that the process began with."""
    stacks: tuple[tuple[int, tuple[int, ...]], ...]
    """Pairs how often each stack was seen with its frames, outermost first, as indexes into the burst's `frames`."""
    order: tuple[int, ...] = ()
    """Lists the samples in the order of time, as indexes into `stacks`. Recordings before 0.3.0 lack it."""


@dataclass(frozen=True, kw_only=True)
class Burst:
    """Holds the stack samples of one process over a few seconds, which ended just before the reading."""

    job: int
    """Is the pid of the GPU's process, which is the sampled process or one of its ancestors."""
    pid: int
    seconds: float
    gpu_busy: float | None = None
    """Is the GPU's busy share in the verdict that asked for this burst."""
    trouble: StackFailure | None = None
    frameworks: tuple[str, ...] = ()
    """Says which of `torch`, `jax` and `tensorflow` the process has loaded."""
    frames: tuple[Frame, ...] = ()
    threads: tuple[ThreadStacks, ...] = ()

    def __post_init__(self) -> None:
        stacks = (each for thread in self.threads for each in thread.stacks)
        if not all(count > 0 and all(0 <= index < len(self.frames) for index in stack) for count, stack in stacks):
            raise ValueError("a stack names a frame that is not there")
        if not all(0 <= index < len(thread.stacks) for thread in self.threads for index in thread.order):
            raise ValueError("a sample names a stack that is not there")
        if any(
            len(text or "") > _LONGEST_TEXT for each in self.frames for text in (each.file, each.function, each.source)
        ):
            raise ValueError("a frame's text is longer than any that is sampled")


@dataclass(frozen=True, kw_only=True)
class Stacks(Record):
    """Holds the bursts that have ended since the previous reading."""

    # When many jobs wait, they take turns to be sampled, so a job's newest burst can be older than the window.
    kept_seconds = 1800
    bursts: tuple[Burst, ...] = ()
