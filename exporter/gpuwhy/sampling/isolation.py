"""Reads the parts of a source (mounts, ports, GPUs) so that one that blocks holds up no other."""

import threading
import time
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")

PART_TIMEOUT = 3.0
_THREADS_AT_ONCE = 32


class ThreadIsolation:
    """Python cannot cancel a blocked call, so a stuck part keeps its one thread and is skipped until it returns."""

    def __init__(self, timeout: float = PART_TIMEOUT) -> None:
        self._timeout = timeout
        self._stuck: dict[Hashable, threading.Thread] = {}

    def __call__(self, parts: Iterable[K], read: Callable[[K], V]) -> dict[K, V | Exception]:
        self._stuck = {part: thread for part, thread in self._stuck.items() if thread.is_alive()}
        parts = list(parts)
        results: dict[K, V | Exception] = {}

        def run(part: K) -> None:
            try:
                results[part] = read(part)
            except Exception as error:
                results[part] = error

        waiting = [part for part in parts if part not in self._stuck]
        for start in range(0, len(waiting), _THREADS_AT_ONCE):
            batch = waiting[start : start + _THREADS_AT_ONCE]
            threads = {part: threading.Thread(target=run, args=(part,), daemon=True) for part in batch}
            deadline = time.monotonic() + self._timeout
            for thread in threads.values():
                thread.start()
            for part, thread in threads.items():
                thread.join(max(0.0, deadline - time.monotonic()))
                if thread.is_alive():
                    self._stuck[part] = thread
        no_answer = TimeoutError(f"no answer within {self._timeout:g} s")
        return {part: results.get(part, no_answer) for part in parts}
