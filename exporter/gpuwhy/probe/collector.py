"""Times the pauses of Python's garbage collector."""

import gc
from functools import partial
from itertools import accumulate
from operator import setitem
from time import monotonic_ns
from typing import Any

_nanoseconds = {"start": 0, "stop": 0}


def _adding_the_time(name: str) -> Any:
    return property(partial(next, map(partial(setitem, _nanoseconds, name), accumulate(iter(monotonic_ns, None)))))


def start() -> None:
    """The collector calls `getattr(clock, "start" or "stop", details)`, which adds the time to that sum.

    No Python code may run there. A signal handler would then run too, and the collector swallows what that raises,
    such as the KeyboardInterrupt of a Ctrl-C.
    """
    clock = type("Clock", (), {name: _adding_the_time(name) for name in _nanoseconds})()
    gc.callbacks.append(partial(getattr, clock))


def seconds() -> float:
    """The result is negative while another thread collects."""
    return (_nanoseconds["stop"] - _nanoseconds["start"]) / 1e9
