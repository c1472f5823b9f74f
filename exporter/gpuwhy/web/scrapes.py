"""Has a scrape's body ready just before it is asked for, so that it is neither slow nor old."""

import asyncio
import time
from collections.abc import Callable, Iterable

from gpuwhy.model.metric import Record
from gpuwhy.web.exposition import Exposition, Format

_FRESH_SECONDS = 0.5
_AHEAD_SECONDS = 0.25
# A client that comes more often than this need not be regular: its body is kept fresh all the time.
_FREQUENT_SECONDS = 3.0
_LONGEST_INTERVAL = 300.0
_MOST_CLIENTS = 16


class Scrapes:
    def __init__(self, records: Callable[[], Iterable[Record]]) -> None:
        self._records, self._exposition = records, Exposition()
        self._latest: tuple[Format | None, float, bytes] = (None, 0, b"")
        self._clients: dict[tuple[str, Format], tuple[float, asyncio.TimerHandle | None]] = {}

    def answer(self, peer: str, wanted: Format) -> bytes:
        """Prometheus comes at a fixed interval, so its last one tells when it will be back."""
        client, now = (peer, wanted), time.monotonic()
        last_at, timer = self._clients.pop(client, (now - _LONGEST_INTERVAL, None))
        if timer:
            timer.cancel()
        interval = now - last_at
        if len(self._clients) >= _MOST_CLIENTS:
            del self._clients[next(iter(self._clients))]
        self._clients[client] = (now, None)
        if interval < _FREQUENT_SECONDS:
            self._prepare_later(client, _AHEAD_SECONDS, until=now + _FREQUENT_SECONDS)
        elif interval < _LONGEST_INTERVAL:
            self._prepare_later(client, interval - _AHEAD_SECONDS, until=now)
        return self._body(wanted, _FRESH_SECONDS)

    def _prepare_later(self, client: tuple[str, Format], seconds: float, until: float) -> None:
        def prepare() -> None:
            self._body(client[1], _AHEAD_SECONDS)
            if client in self._clients and time.monotonic() < until:
                self._prepare_later(client, 0.8 * _FRESH_SECONDS, until)

        self._clients[client] = (self._clients[client][0], asyncio.get_running_loop().call_later(seconds, prepare))

    def _body(self, wanted: Format, oldest: float) -> bytes:
        """Only the newest is kept: an older one in another format would let a counter seem to fall."""
        if self._latest[0] != wanted or time.monotonic() - self._latest[1] > oldest:
            self._latest = (wanted, time.monotonic(), self._exposition.encode(self._records(), wanted))
        return self._latest[2]
