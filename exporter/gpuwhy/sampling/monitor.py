"""Keeps the verdicts and the ledger of lost time current, whether or not anyone scrapes."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gpuwhy.config import Config
from gpuwhy.diagnosis.tracker import Tracked, advance
from gpuwhy.diagnosis.verdicts import verdicts
from gpuwhy.model.window import Window
from gpuwhy.signals.work import mfu_advice

log = logging.getLogger(__name__)


@contextmanager
def monitor(
    current_window: Callable[[], Window], config: Config, interval: float
) -> Iterator[Callable[[], tuple[Tracked, ...]]]:
    tracked: tuple[Tracked, ...] = ()
    failing = False
    advised: set[str] = set()
    stop = threading.Event()

    def run() -> None:
        nonlocal tracked, failing
        while True:
            window = current_window()
            try:
                tracked, failing = advance(tracked, verdicts(window, config), window), False
                for advice in set(mfu_advice(window, config)) - advised:
                    advised.add(advice)
                    log.warning("%s", advice)
            except Exception:
                if not failing:
                    log.exception("the diagnosis failed; no verdicts are served until it works again")
                failing = True
            if stop.wait(interval):
                return

    threading.Thread(target=run, name="diagnosis", daemon=True).start()
    try:
        yield lambda: () if failing else tracked
    finally:
        stop.set()
