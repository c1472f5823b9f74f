"""Which descriptors a thread is blocked on. This tells waiting on a connection from merely holding one."""

import os
import re
import struct
import time

from gpuwhy.model.job import Wait
from gpuwhy.sources.job.task import quiet_text
from gpuwhy.sources.probe import link_target

_MOST_DESCRIPTORS = 32
_SELECT_SET_BYTES = 128
_LISTEN = "0A"
_TABLE_SECONDS = 1.0


class TcpSockets:
    """The TCP sockets of a job's network namespace. The table can be long, so it is read only for a new socket."""

    def __init__(self, process_folder: str) -> None:
        self._folder = process_folder
        self._waits: dict[str, Wait] = {}
        self._read_at = -_TABLE_SECONDS

    def wait_on(self, inode: str) -> Wait:
        if inode not in self._waits and time.monotonic() - self._read_at >= _TABLE_SECONDS:
            self._waits = parse_sockets("".join(quiet_text(f"{self._folder}/net/{name}") for name in ("tcp", "tcp6")))
            self._read_at = time.monotonic()
        return self._waits.get(inode, Wait.SOCKET)


def parse_sockets(text: str) -> dict[str, Wait]:
    rows = [words for words in map(str.split, text.split("\n")) if len(words) > 9]
    listening = {words[1][-4:] for words in rows if words[3] == _LISTEN}
    return {words[9]: Wait.REQUESTS if words[1][-4:] in listening else Wait.SOCKET for words in rows}


class Descriptors:
    def __init__(self, process_folder: str, sockets: TcpSockets) -> None:
        self._folder = process_folder
        self._sockets = sockets

    def wait_in(self, call: str, arguments: list[int]) -> Wait:
        try:
            numbers = self._waited_on(call, arguments)
        except (OSError, OverflowError, struct.error):
            return Wait.POLL
        if not numbers:
            return Wait.SLEEP
        waits = {self._wait_on(number) for number in numbers[:_MOST_DESCRIPTORS]}
        return next(wait for wait in (Wait.REQUESTS, Wait.SOCKET, Wait.HANDOFF) if wait in waits)

    def _waited_on(self, call: str, arguments: list[int]) -> list[int]:
        if call == "epoll":
            return [
                int(each) for each in re.findall(r"tfd:\s*(\d+)", quiet_text(f"{self._folder}/fdinfo/{arguments[0]}"))
            ]
        if call == "poll":
            entries = self._memory(arguments[0], 8 * min(arguments[1], _MOST_DESCRIPTORS))
            return [number for number, _ in struct.iter_unpack("ii", entries)]
        if call == "select":
            count = min(arguments[0], 8 * _SELECT_SET_BYTES)
            sets = [int.from_bytes(self._memory(address, (count + 7) // 8), "little") for address in arguments[1:3]]
            return [number for number in range(count) if (sets[0] | sets[1]) >> number & 1]
        return arguments[:1]

    def _memory(self, address: int, length: int) -> bytes:
        """Only ever the descriptor numbers that the thread passed to the kernel."""
        if not address or not length:
            return b""
        descriptor = os.open(f"{self._folder}/mem", os.O_RDONLY | os.O_CLOEXEC)
        try:
            return os.pread(descriptor, length, address)
        finally:
            os.close(descriptor)

    def _wait_on(self, number: int) -> Wait:
        path = f"{self._folder}/fd/{number}"
        # The link first: asking a file for its attributes could block on a dead mount.
        target = link_target(path)
        try:
            is_tcp = target.startswith("socket:") and os.getxattr(path, "system.sockprotoname").startswith(b"TCP")
        except OSError:
            is_tcp = False
        return self._sockets.wait_on(target.removeprefix("socket:[").removesuffix("]")) if is_tcp else Wait.HANDOFF
