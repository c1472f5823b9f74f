"""Keeps connections within a cap and a time limit, so that silent and slow ones cannot lock a scrape out."""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from typing import Any

from gpuwhy.sources.local_socket import uid_of_peer
from gpuwhy.sources.tcp_owners import endpoint, owner_of
from gpuwhy.web.access import Access

MAX_CONNECTIONS = 128
FIRST_REQUEST_SECONDS = 10
IDLE_SECONDS = 130
"""A connection outlasts two minutes, so that a Prometheus with that long a scrape interval can keep its own."""
ACCEPTS_AT_ONCE = 4
"""Few are accepted in one turn of the event loop, since each holds descriptors before the cap applies to it."""
# This many of the newest connections are never closed to make room, since they have had no time to send anything.
_NEWEST_SPARED = 32
_TLS_HANDSHAKE = b"\x16"  # Every TLS handshake starts with this byte.


class Connection:
    """One client's socket. It is closed if no request passes the guard in time."""

    def __init__(self, channel: socket.socket, access: Access) -> None:
        self.channel = channel
        self.uid = uid_of_peer(channel) if channel.family == socket.AF_UNIX else None
        """This is the user at the other end of the local socket, or None for a connection to the port."""
        self.peer: str = channel.getpeername()[0] if self.uid is None else f"uid {self.uid}"
        self.ends = (
            None
            if self.uid is not None
            else (endpoint(*channel.getpeername()[:2]), endpoint(*channel.getsockname()[:2]))
        )
        """These are the client's address and ours, for a connection to the port."""
        self._owner = self.uid
        self.access = access
        """These certificates and passwords were in force when the connection was opened."""
        self.transport: asyncio.BaseTransport | None = None
        self.opening: asyncio.Task[None] | None = None
        # A client has spoken once it has sent a byte, and has passed once the guard has let one of its requests in.
        self.has_spoken = self.has_passed = self._is_cut = False
        self._deadline = asyncio.get_running_loop().call_later(FIRST_REQUEST_SECONDS, self.cut)

    @property
    def is_open(self) -> bool:
        return not self._is_cut and self.channel.fileno() >= 0

    @property
    def tls(self) -> Any:
        return self.transport.get_extra_info("ssl_object") if self.transport else None

    def owner(self) -> int | None:
        """Returns the client's uid if the kernel knows it. Over loopback, the first answer takes some milliseconds."""
        if self._owner is None and self.ends:
            (client_address, _), _ = self.ends
            if client_address.is_loopback:
                self._owner = owner_of(*self.ends)
        return self._owner

    def note_request(self) -> None:
        """Records that a request has passed the guard, and restarts the time limit for an idle connection."""
        self.has_passed = True
        self._deadline.cancel()
        self._deadline = asyncio.get_running_loop().call_later(IDLE_SECONDS, self.cut)

    def cut(self) -> None:
        """Closes the connection at once, without sending what is still buffered."""
        self._is_cut = True
        self._deadline.cancel()
        if isinstance(self.transport, asyncio.Transport):
            self.transport.abort()
        with contextlib.suppress(OSError):  # ends a wait for its first byte, or a handshake
            self.channel.shutdown(socket.SHUT_RDWR)


class Connections:
    def __init__(self, access: Callable[[], Access]) -> None:
        self._access = access
        self._connections: list[Connection] = []

    def admit(self, channel: socket.socket, protocol: Callable[[Connection], asyncio.Protocol]) -> None:
        """Takes over a new socket, and gives it to the HTTP protocol once the client has sent something."""
        try:
            connection = Connection(channel, self._access())
        except OSError:  # the client has already gone
            channel.close()
            return
        self._make_room()
        connection.opening = asyncio.create_task(self._open(connection, protocol))
        self._connections.append(connection)

    def close(self) -> None:
        for connection in self._connections:
            connection.cut()

    def _make_room(self) -> None:
        """Forgets the closed connections, and closes one more if the cap is reached.

        It prefers one that has sent nothing, then one from the address with the most connections, then one that has not
        passed the guard, and then the oldest.
        """
        for closed in [each for each in self._connections if not each.is_open]:
            self._drop(closed)
        if len(self._connections) >= MAX_CONNECTIONS:
            peers = [each.peer for each in self._connections]
            busiest_peer = max(set(peers), key=peers.count)
            older = self._connections[:-_NEWEST_SPARED]
            self._drop(min(older, key=lambda each: (each.has_spoken, each.peer != busiest_peer, each.has_passed)))

    def _drop(self, connection: Connection) -> None:
        connection.cut()
        self._connections.remove(connection)

    async def _open(self, connection: Connection, protocol: Callable[[Connection], asyncio.Protocol]) -> None:
        """Waits for the client's first byte, and then starts the HTTP protocol, with TLS if the client asks for it."""
        loop, channel, readable = asyncio.get_running_loop(), connection.channel, asyncio.Event()
        try:
            loop.add_reader(channel, readable.set)
            try:
                await readable.wait()
            finally:
                loop.remove_reader(channel)
            # Kubernetes's health checks may come without TLS, so the first byte decides whether TLS is used.
            if not (first := channel.recv(1, socket.MSG_PEEK)) or not connection.is_open:
                raise ConnectionAbortedError
            connection.has_spoken = True
            tls = connection.access.tls if first == _TLS_HANDSHAKE else None
            connection.transport, _ = await loop.connect_accepted_socket(lambda: protocol(connection), channel, ssl=tls)
        except OSError:
            connection.cut()
            if not connection.has_spoken:  # otherwise its transport closes it
                channel.close()
