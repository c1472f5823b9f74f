"""Starts the sources and hands out the window of their readings."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable
from types import TracebackType
from typing import Self

from gpuwhy.model.window import Poll, Window
from gpuwhy.sampling.nvml_supervisor import Demand
from gpuwhy.sampling.poller import Poller, Source
from gpuwhy.sampling.stack_watcher import StackWatcher
from gpuwhy.sources.host_reader import Roots

_STACK_BYTES, _M_ARENA_MAX = 2 * 2**20, -8


def _keep_threads_small() -> None:
    """Limits the address space that new threads reserve.

    By default glibc reserves 8 MiB of stack for each thread, and 64 MiB of heap for each of the first dozens. That is
    more than many batch systems allow with `ulimit -v`.
    See M_ARENA_MAX in https://man7.org/linux/man-pages/man3/mallopt.3.html.
    """
    threading.stack_size(_STACK_BYTES)
    with contextlib.suppress(AttributeError):  # musl has no such setting, and no need of it.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


class Sampler:
    def __init__(self, roots: Roots, window: float, stacks: StackWatcher | None) -> None:
        self._roots, self._seconds = roots, window
        self.stacks = stacks
        self.video = Demand()
        """The GPUs' video encoders and decoders are read only while this is renewed."""
        self.attention = threading.Event()
        """While this is cleared, the host's sources rest. Setting it has them read at once."""
        self.attention.set()
        self.intervals: dict[str, float] = {}
        self._pollers: list[Poller] = []
        self._listeners: list[Callable[[Poll], None]] = []
        self._stop = threading.Event()

    def add(self, source: Source) -> None:
        self._pollers.append(Poller(source, self._roots, self._seconds))
        self._pollers[-1].listeners = self._listeners
        self.intervals[source.name] = source.interval
        if source.notice:
            self.listen(source.notice)

    def listen(self, listener: Callable[[Poll], None]) -> None:
        """Registers a function that is called with every poll of every source, on that source's thread."""
        self._listeners.append(listener)

    def __enter__(self) -> Self:
        _keep_threads_small()
        for poller in self._pollers:
            events = self._stop, self.attention
            threading.Thread(target=poller.run, args=events, name=poller.source.name, daemon=True).start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stop.set()
        for poller in self._pollers:
            poller.source.close()

    def window(self) -> Window:
        """Returns the recent readings of every source. It touches no hardware and never waits."""
        now = time.monotonic()
        return Window(now, self._seconds, {poller.source.reading: poller.history(now) for poller in self._pollers})
