"""Checks passwords so that a flood of wrong ones costs one low-priority thread, and no valid scrape."""

import asyncio
import base64
import contextlib
import hashlib
import hmac
import os
import threading
from collections import deque
from collections.abc import Callable, Mapping

_PENALTY_SECONDS = 1.0
_REMEMBERED = 1000
_BCRYPT_READS = 72


class Passwords:
    def __init__(self) -> None:
        self._secret = os.urandom(32)
        self._known: dict[bytes, bool] = {}
        self._turns: dict[str, deque[tuple[asyncio.Future[bool], Callable[[], bool]]]] = {}
        self._is_hashing = False

    async def accept(self, header: bytes, users: Mapping[str, str], peer: str, is_open: Callable[[], bool]) -> bool:
        scheme, _, encoded = header.partition(b" ")
        try:
            name, _, password = base64.b64decode(encoded).partition(b":")
        except ValueError:
            return False
        if scheme.lower() != b"basic":
            return False
        # It slows a guesser down, and hides at the usual costs whether a hash was made.
        refused_at = asyncio.get_running_loop().time() + _PENALTY_SECONDS
        if hashed := users.get(name.decode(errors="replace"), "").encode():
            key = hmac.digest(self._secret, hashed + password, hashlib.sha256)
            if key not in self._known:
                await self._learn(key, password[:_BCRYPT_READS], hashed, peer, is_open)
            if self._known.get(key):
                return True
        await asyncio.sleep(refused_at - asyncio.get_running_loop().time())
        return False

    async def _learn(self, key: bytes, password: bytes, hashed: bytes, peer: str, is_open: Callable[[], bool]) -> None:
        if self._is_hashing:
            self._dismiss_the_gone()
            turn = asyncio.get_running_loop().create_future()
            self._turns.setdefault(peer, deque()).append((turn, is_open))
            if not await turn:
                return
        self._is_hashing = True
        try:
            if key not in self._known:
                is_right = await _hash_aside(password, hashed)
                if len(self._known) > _REMEMBERED:
                    self._known = dict([each for each in self._known.items() if each[1]][-_REMEMBERED // 2 :])
                self._known[key] = is_right
        finally:
            self._pass_on()

    def _dismiss_the_gone(self) -> None:
        for peer, waiting in list(self._turns.items()):
            for turn, is_open in [each for each in waiting if each[0].done() or not each[1]()]:
                waiting.remove((turn, is_open))
                if not turn.done():
                    turn.set_result(False)
            if not waiting:
                del self._turns[peer]

    def _pass_on(self) -> None:
        """Addresses take turns, so that one cannot hold up another."""
        self._dismiss_the_gone()
        self._is_hashing = bool(self._turns)
        if self._turns:
            peer = next(iter(self._turns))
            waiting = self._turns.pop(peer)
            waiting.popleft()[0].set_result(True)
            if waiting:
                self._turns[peer] = waiting


async def _hash_aside(password: bytes, hashed: bytes) -> bool:
    import bcrypt  # only here, since most set-ups have no passwords

    loop = asyncio.get_running_loop()
    answer: asyncio.Future[bool] = loop.create_future()

    def run() -> None:
        is_right = False
        with contextlib.suppress(OSError):
            os.nice(5)  # on Linux, of this thread alone
        with contextlib.suppress(ValueError):
            is_right = bcrypt.checkpw(password, hashed)
        with contextlib.suppress(RuntimeError):  # the server has stopped
            loop.call_soon_threadsafe(lambda: None if answer.done() else answer.set_result(is_right))

    threading.Thread(target=run, daemon=True).start()
    return await answer
