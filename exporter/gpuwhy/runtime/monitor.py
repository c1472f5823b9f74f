"""Keeps the verdicts and the ledger of lost time current, whether or not anyone scrapes."""

import logging
import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeVar

from gpuwhy.diagnosis.tracker import Tracked, advance
from gpuwhy.errors import Contain, uncontained
from gpuwhy.model.window import Window
from gpuwhy.runtime.calm import is_calm, longest_rest, waits_for_nothing
from gpuwhy.settings.config import Config
from gpuwhy.signals.exporter import OwnErrors
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.gpu import mfu_advice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Snapshot:
    facts: Facts
    tracked: tuple[Tracked, ...]


def next_snapshot(earlier: Snapshot | None, window: Window, config: Config, contain: Contain = uncontained) -> Snapshot:
    """Diagnoses a window, and carries each GPU's verdict and lost time forward from the `earlier` snapshot."""
    facts = Facts(window, config, earlier.facts if earlier else None, contain)
    return Snapshot(facts, advance(earlier.tracked if earlier else (), facts.gpus))


T = TypeVar("T")


class ErrorCounter:
    """Counts and logs the exporter's own errors, so that each costs only the part in which it happens."""

    def __init__(self) -> None:
        self._by_part: Counter[str] = Counter()

    def contain(self, part: str, work: Callable[[], T], otherwise: T) -> T:
        """Returns the result of `work`, or `otherwise` if it raises. Only the first error of each part is logged."""
        self._by_part.setdefault(part, 0)
        try:
            return work()
        except Exception:
            if not self._by_part[part]:
                log.exception("the part `%s` failed, and is left out whenever it does; please report this", part)
            self._by_part[part] += 1
            return otherwise

    def record(self) -> OwnErrors:
        return OwnErrors(internal_errors_total=dict(self._by_part))


class _Advance(NamedTuple):
    """Says when the window last moved on, by this machine's clock, and to which time of its own."""

    at: float
    window_now: float


class Monitor:
    """Diagnoses the current window every `interval` seconds, and passes each snapshot to its listeners."""

    def __init__(
        self,
        window: Callable[[], Window],
        config: Callable[[], Config],
        interval: float,
        attention: threading.Event | None = None,
    ) -> None:
        """If `attention` is given, the diagnosis rests while the GPUs are calm, and clears it while none waits."""
        self.window, self._config, self._interval, self._attention = window, config, interval, attention
        self._looked_at = 0.0
        self._unjudged: Window | None = None
        """While the diagnosis rests, this is the newest window."""
        self._lock = threading.Lock()
        self._latest: Snapshot | None = None
        self._is_failing = False
        self._advised: set[str] = set()
        self._advanced = _Advance(time.monotonic(), -1.0)
        self.errors = ErrorCounter()
        self.listeners: dict[str, Callable[[Snapshot], None]] = {}
        """Each listener's key is the name of the part under which its errors are counted."""

    def now(self) -> Snapshot:
        """Returns facts from the newest readings, with the last verdicts. There are none while the diagnosis fails."""
        self.catch_up()
        tracked = self._latest.tracked if self._latest and not self._is_failing else ()
        return Snapshot(Facts(self.window(), self._config(), contain=self.errors.contain), tracked)

    def catch_up(self) -> None:
        """Ends a rest, so that whoever asks gets verdicts and accounts as new as the readings."""
        if self._unjudged:
            self.step(may_rest=False)

    @property
    def config(self) -> Config:
        return self._config()

    @property
    def replayed(self) -> str:
        return self.window().replayed

    @property
    def is_current(self) -> bool:
        """Tells whether the verdicts still follow the clock, which they stop doing at the end of a replay."""
        return time.monotonic() - self._advanced.at < 3 * self._interval + 1

    def run(self, stop: threading.Event) -> None:
        while True:
            self.step()
            if stop.wait(self._interval):
                return

    def step(self, may_rest: bool = True) -> None:
        with self._lock:
            try:
                self._follow(self.window(), may_rest)
            except Exception:
                if not self._is_failing:
                    log.exception("the diagnosis failed; no verdicts are served until it works again")
                self._is_failing, self._unjudged = True, None

    def _follow(self, window: Window, may_rest: bool) -> None:
        """Diagnoses the window, or only keeps it for later if the GPUs are calm and the diagnosis may rest on."""
        calm = self._calm_snapshot(window)
        if self._unjudged and not calm:
            # The time before a change belongs to the verdict before it.
            self._advance(self._unjudged, self._config())
        if calm and may_rest and window.now - calm.facts.window.now < longest_rest(calm.tracked, window):
            self._unjudged = window
        else:
            self._advance(window, self._config())
            self._unjudged = None
        if window.now > self._advanced.window_now:
            self._advanced = _Advance(time.monotonic(), window.now)

    def _calm_snapshot(self, window: Window) -> Snapshot | None:
        """Returns the latest snapshot if it still holds, and lets the host's sources rest if no GPU waits in it."""
        if not self._attention or not (latest := self._latest):
            return None
        # A reading carries the time at which it began, which may be before the last look.
        since, self._looked_at = self._looked_at - self._interval / 4, window.now
        holds = not self._is_failing and is_calm(latest.facts, latest.tracked, window, since)
        if holds and waits_for_nothing(latest.tracked):
            self._attention.clear()
        else:
            self._attention.set()
        return latest if holds else None

    def _advance(self, window: Window, config: Config) -> None:
        """Diagnoses the window, logs any new advice on MFU, and passes the snapshot to the listeners."""
        snapshot = self._latest = next_snapshot(self._latest, window, config, self.errors.contain)
        for advice in set(filter(None, map(mfu_advice, snapshot.facts.gpus))) - self._advised:
            self._advised.add(advice)
            log.warning("%s", advice)
        for part, listener in list(self.listeners.items()):
            self.errors.contain(part, partial(listener, snapshot), None)
        self._is_failing = False
