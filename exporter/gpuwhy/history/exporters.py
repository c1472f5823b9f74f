"""Asks a running exporter for accounts, over its port or, on the same node, over its local socket."""

import contextlib
import json
import socket
import time
from urllib.parse import quote, urlencode, urlsplit

from gpuwhy.errors import UserError
from gpuwhy.history.credentials import netrc_login, without_header_values
from gpuwhy.history.documents import parse_answer
from gpuwhy.history.query import Query
from gpuwhy.model.answer import Answer
from gpuwhy.settings.quantities import LONGEST_SECONDS
from gpuwhy.sources import http_client
from gpuwhy.sources.http_client import HttpError, LocalSocket, Response, UnreachableError
from gpuwhy.sources.local_socket import local_socket_name
from gpuwhy.sources.tcp_owners import listeners_on
from gpuwhy.text import printable

LOCAL_EXPORTER = "http://127.0.0.1:19473"
MAX_BYTES = 64 * 2**20
_THIS_NODE = ("127.0.0.1", "localhost", "::1")


class RefusedError(UserError):
    """A server has answered with this status, and not with what was asked for."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def get(url: str, route: str, timeout: float = 15, logs_in: bool = True) -> Response:
    """Asks the exporter at `url` for a route.

    On this node it tries the local socket first. There the kernel tells the exporter who asks, so users see their own
    jobs even if the port hides them.
    """
    parts = urlsplit(url)
    try:
        if parts.hostname in (*_THIS_NODE, socket.gethostname()) and parts.port:
            # Any user can bind a free socket name, so the socket is trusted only if its user also listens on the port.
            local = LocalSocket(local_socket_name(parts.port), listeners_on(parts.port))
            with contextlib.suppress(UnreachableError):
                return http_client.get(f"http://{parts.netloc}{route}", {}, timeout, MAX_BYTES, through=local)
        login = netrc_login(url) if logs_in else {}
        status, body = http_client.get(url_of(url, route), login, timeout, MAX_BYTES)
    except HttpError as error:
        raise failure(url, error) from None
    if status == 401:
        wish = (
            "refuses the password (status 401); correct it in"
            if login
            else "wants a password (status 401); put it into"
        )
        raise RefusedError(f"{url} {wish} ~/.netrc for {parts.hostname}", status)
    return Response(
        status, body if status == 200 else without_header_values(body.decode(errors="replace"), login).encode()
    )


def ask(url: str, query: Query, timeout: float = 15, logs_in: bool = True) -> Answer:
    parameters = {
        "since": _ago(query.since) if query.since else None,
        "user": query.user,
        "until": _ago(query.until) if query.until < time.time() - 1 else None,
        "name": query.name,
        "by": ",".join(sorted(query.asks)) if query.asks != Query.asks else None,
        "limit": query.limit,
    }
    route = "/api/v1/jobs" if query.id is None else f"/api/v1/jobs/{quote(query.id, safe='')}"
    given = {name: value for name, value in parameters.items() if value is not None}
    status, body = get(url, f"{route}?{urlencode(given)}", timeout, logs_in)
    try:
        answer = parse_answer(body)
    except ValueError:
        raise RefusedError(f"{url} gives no accounts ({refusal(status, body)})", status) from None
    answer.looked_in = f"the exporter at {url}, which searched {answer.looked_in}"
    return answer


def _ago(at: float) -> str:
    return f"{min(max(time.time() - at, 1), LONGEST_SECONDS):.0f}s"


def url_of(server: str, route: str) -> str:
    """The server's URL may have a prefix, and may be the one that Prometheus scrapes."""
    parts = urlsplit(server)
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/metrics')}{route}"


def failure(url: str, error: HttpError) -> UserError:
    return UserError(f"cannot {'reach' if isinstance(error, UnreachableError) else 'read'} {url}: {error}")


def refusal(status: int, body: bytes) -> str:
    if status in (200, 404):
        return f"status {status}: it is no gpuwhy, or an older one"
    if 300 <= status < 400:
        return f"status {status}: give the address that it redirects to"
    reason = body[:200].decode(errors="replace")
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        reason = f"{json.loads(body)['detail']:.200}"
    return printable(f"status {status}: {' '.join(reason.split())}".removesuffix(": "))
