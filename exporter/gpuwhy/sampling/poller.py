"""One daemon thread and one slot for each source, so that a source that blocks costs only its own series."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from gpuwhy.model.metric import Record
from gpuwhy.model.window import History, Sample, SourceState
from gpuwhy.sampling.counters import SteadyCounters
from gpuwhy.sampling.isolation import PART_TIMEOUT, ThreadIsolation
from gpuwhy.sources.probe import Probe, Roots, SourceAbsentError, SourceError

log = logging.getLogger(__name__)

# The second reading comes early, so that rates exist soon after the start.
_FIRST_INTERVAL = 1.0
# A trouble is logged again only if it comes back after this long without a sign of it.
_QUIET_SECONDS = 600.0


@dataclass(frozen=True)
class Source:
    name: str
    reading: type[Record]
    read: Callable[[Probe], Record]
    interval: float
    announce_absence: bool = False
    close: Callable[[], None] = lambda: None


class Poller:
    def __init__(self, source: Source, roots: Roots, window: float) -> None:
        self.source = source
        self._window = window
        self._probe = Probe(roots, ThreadIsolation())
        self._steady = SteadyCounters()
        self._stale_after = 2 * source.interval + PART_TIMEOUT + 1
        self._slot = (time.monotonic(), History(name=source.name, state=SourceState.STARTING))
        self._logged: dict[str, float] = {}
        self._log_lock = threading.Lock()
        self._owes_recovery_line = False

    def run(self, stop: threading.Event) -> None:
        interval = min(_FIRST_INTERVAL, self.source.interval)
        while not stop.is_set():
            started = time.monotonic()
            self.poll(stop)
            # GPM needs its samples over 100 ms apart, and a slow source must not spin.
            stop.wait(max(started + interval - time.monotonic(), interval / 4))
            interval = self.source.interval

    def history(self, now: float) -> History:
        """The reader judges staleness, since a blocked thread cannot."""
        polled_at, history = self._slot
        if now - polled_at <= self._stale_after:
            return history
        reason = f"no answer for over {self._stale_after:.0f} s"
        self._log_trouble(SourceState.STALE, reason)
        return replace(history, state=SourceState.STALE, reason=reason)

    def poll(self, stop: threading.Event | None = None) -> None:
        history = self._slot[1]
        started = time.monotonic()
        samples, state, reason = history.samples, SourceState.OK, ""
        try:
            reading = self._steady(self.source.read(self._probe), started)
        except Exception as error:
            state, reason = _classify(error)
        else:
            if time.monotonic() - started > self._stale_after:  # nobody can say when it was true
                state, reason = SourceState.STALE, "the last read took too long"
            else:
                oldest = started - self._window - self.source.interval / 2
                samples = (*(sample for sample in samples if sample.at >= oldest), Sample(started, reading))
        if stop and stop.is_set():
            return

        problems = self._probe.take_problems()
        dropped = sum(problem.dropped_value for problem in problems)
        failed = state in (SourceState.DENIED, SourceState.FAILED)
        finished = time.monotonic()
        self._slot = (
            finished,
            History(
                name=self.source.name,
                state=state,
                samples=samples,
                reason=reason,
                duration_seconds=finished - started,
                errors=history.errors + failed + len(problems) - dropped,
                dropped_values=history.dropped_values + dropped,
            ),
        )
        self._log_state(state, reason)
        if not failed:
            for problem in problems:
                self._log_once(problem.subject, logging.WARNING, f"{problem.subject}: {problem.detail}")

    def _log_state(self, state: SourceState, reason: str) -> None:
        if state is SourceState.ABSENT:
            self._log_once(reason, logging.INFO if self.source.announce_absence else logging.DEBUG, reason)
        elif state is not SourceState.OK:
            self._log_trouble(state, reason)
        elif self._owes_recovery_line:
            self._owes_recovery_line = False
            log.info("answers again", extra={"source": self.source.name})

    def _log_trouble(self, state: SourceState, reason: str) -> None:
        key = state if state is SourceState.STALE else reason
        if self._log_once(key, logging.WARNING, f"{state}: {reason}"):
            self._owes_recovery_line = True

    def _log_once(self, key: str, level: int, message: str) -> bool:
        now = time.monotonic()
        with self._log_lock:
            is_new = now - self._logged.get(key, -_QUIET_SECONDS) >= _QUIET_SECONDS
            if is_new:
                self._logged = {each: at for each, at in self._logged.items() if now - at < _QUIET_SECONDS}
            self._logged[key] = now
        if is_new:
            log.log(level, "%s", message, extra={"source": self.source.name})
        return is_new


def _classify(error: Exception) -> tuple[SourceState, str]:
    if isinstance(error, SourceAbsentError):
        return SourceState.ABSENT, str(error)
    if isinstance(error, SourceError):
        return SourceState.FAILED, str(error)
    if isinstance(error, OSError):
        state = SourceState.DENIED if isinstance(error, PermissionError) else SourceState.FAILED
        return state, f"{error.filename}: {error.strerror}" if error.filename else str(error)
    log.debug("unexpected error", exc_info=error)
    return SourceState.FAILED, f"unexpected {type(error).__name__}; --log.level=debug shows where"
