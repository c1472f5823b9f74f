"""Reads the parts of a source (mounts, ports, GPUs) so that one that blocks holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from typing import Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

PART_TIMEOUT = 3.0
# Starting a thread costs more than reading most parts, so more threads are started only if the parts prove slow.
_MORE_THREADS_AFTER_SECONDS = 0.05
_MORE_THREADS = 32


class ThreadIsolation:
    """Reads parts in threads, and stops waiting for those that do not answer in time.

    Python cannot cancel a blocked call, so a stuck part keeps its one thread. Until that call returns, the part is not
    read again, and gets a TimeoutError at once.
    """

    def __init__(self, timeout: float = PART_TIMEOUT) -> None:
        self._timeout = timeout
        self._running: set[Hashable] = set()
        self.cpu_seconds = 0.0
        """Adds up the CPU time of the reading threads, for a caller that has a CPU budget."""

    def __call__(
        self, parts: Iterable[K], read: Callable[[K], V], timeout: float | None = None
    ) -> dict[K, V | Exception]:
        parts, timeout = list(parts), timeout or self._timeout
        work = _Batch([part for part in parts if part not in self._running], read, self._running)
        if work.waiting:
            work.start(1)
            while not work.done.wait(_MORE_THREADS_AFTER_SECONDS) and work.waiting:
                work.start(_MORE_THREADS)
            work.done.wait(work.last_start + timeout - time.monotonic())
            self.cpu_seconds += sum(work.cpu_seconds.copy().values())
        no_answer = TimeoutError(f"no answer within {timeout:g} s")
        return {part: work.results.get(part, no_answer) for part in parts}


class _Batch(Generic[K, V]):
    def __init__(self, parts: list[K], read: Callable[[K], V], running: set[Hashable]) -> None:
        self.waiting = deque(dict.fromkeys(parts))
        self._count, self._read, self._running = len(self.waiting), read, running
        self.results: dict[K, V | Exception] = {}
        self.cpu_seconds: dict[int, float] = {}
        """Maps each thread's id to the CPU time that it has used."""
        self.done = threading.Event()
        self.last_start = time.monotonic()

    def start(self, threads: int) -> None:
        for _ in range(min(threads, len(self.waiting))):
            threading.Thread(target=self._work, daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                part = self.waiting.popleft()
            except IndexError:
                return
            self._running.add(part)
            self.last_start = time.monotonic()
            result: V | Exception
            try:
                result = self._read(part)
            except Exception as error:
                result = error
            self._running.discard(part)
            self.cpu_seconds[threading.get_native_id()] = time.thread_time()
            self.results[part] = result
            if len(self.results) == self._count:
                self.done.set()
