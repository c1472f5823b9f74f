"""A job's own stopwatch, which gives the truth that its report is held against. It knows nothing of gpuwhy."""

import atexit
import contextlib
import json
import os
import time

REPAIRED = bool(os.environ.get("REPAIRED"))
"""A job with a fault leaves it out if this is true."""
_steps, _pauses, _open, _owner = [], [], [], os.getpid()


def step(samples=0):
    """Call this right after each optimizer step, or once for optimizers that take turns."""
    _steps.append((time.monotonic(), samples))


def begin(name):
    """`name` is `evaluating` or `saving`. A save within an evaluation counts as saving."""
    _switch()
    _open.append([name, time.monotonic()])


def end():
    _switch()
    _open.pop()


def _switch():
    now = time.monotonic()
    if _open:
        _pauses.append((_open[-1][0], _open[-1][1], now))
    for each in _open:
        each[1] = now


@contextlib.contextmanager
def phase(name):
    begin(name)
    try:
        yield
    finally:
        end()


@atexit.register
def _write():
    if _steps and os.getpid() == _owner:
        with open(os.environ["TRUTH_FILE"], "w") as file:
            json.dump({"steps": _steps, "pauses": _pauses}, file)
