"""Makes an HTTP GET request within one deadline and a limit of size.

httpcore uses no proxy, follows no redirect, reads no credentials and decompresses nothing, so a body is never larger
than what was sent.
"""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, InvalidStateError
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import urlsplit

from gpuwhy.sources.local_socket import uid_of_peer

if TYPE_CHECKING:
    import httpcore


class HttpError(Exception):
    """There was no whole answer. The message never quotes the request, whose headers may be secret."""


class UnreachableError(HttpError):
    """No request was sent."""


class Response(NamedTuple):
    status: int
    body: bytes


class LocalSocket(NamedTuple):
    name: str
    trusted_uids: Collection[int]


def get(
    url: str, headers: Mapping[str, str], timeout: float, most_bytes: int, through: LocalSocket | None = None
) -> Response:
    """Returns the answer, whatever its status, or raises HttpError.

    A socket's timeout starts again with each byte, and a name lookup has none. So the request runs in a thread, whose
    connection is shut down when the time is up.
    """
    import httpcore  # Most exporters never fetch anything.

    answer: Future[Response] = Future()

    def trace(event: str, details: dict[str, Any]) -> None:
        if event in ("connection.connect_tcp.complete", "connection.connect_unix_socket.complete"):
            channel = details["return_value"].get_extra_info("socket")
            if through and uid_of_peer(channel) not in through.trusted_uids:
                channel.close()
                raise UnreachableError("its socket is another user's")
            answer.add_done_callback(partial(_shut_down, channel.dup()))  # TLS takes over the original.

    def request() -> Response:
        parts = urlsplit(url)
        target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
        sent = {"Host": parts.netloc, "Accept-Encoding": "identity", "Connection": "close", **headers}
        # httpcore's own default would add certifi's authorities to the system's.
        tls = ssl.create_default_context() if parts.scheme == "https" else None
        with (
            httpcore.ConnectionPool(ssl_context=tls, uds=through.name if through else None) as pool,
            pool.stream(
                "GET",
                httpcore.URL(scheme=parts.scheme, host=parts.hostname or "", port=parts.port, target=target),
                headers=list(sent.items()),
                extensions={"timeout": {"connect": timeout}, "trace": trace},
            ) as response,
        ):
            return Response(response.status, _body(response, most_bytes))

    threading.Thread(target=_settle, args=(answer, request), daemon=True).start()
    try:
        return answer.result(timeout)
    except (TimeoutError, httpcore.TimeoutException):
        raise HttpError(f"no whole answer within {round(timeout, 1):g} s") from None
    except httpcore.NetworkError as error:
        kind = UnreachableError if isinstance(error, httpcore.ConnectError) else HttpError
        raise kind(getattr(error.args[0], "strerror", None) or str(error)) from None
    except httpcore.RemoteProtocolError:
        raise HttpError("its answer is not HTTP, or is cut off") from None
    except (httpcore.LocalProtocolError, httpcore.UnsupportedProtocol, ValueError, TypeError):
        raise UnreachableError("its address or a header is not valid") from None
    except OSError as error:
        raise HttpError(error.strerror or str(error)) from None
    finally:
        answer.cancel()


def _body(response: "httpcore.Response", most_bytes: int) -> bytes:
    too_large, body = f"its answer is larger than {most_bytes >> 20} MiB", bytearray()
    if any(name.lower() == b"content-length" and int(value) > most_bytes for name, value in response.headers):
        raise HttpError(too_large)
    for chunk in response.iter_stream():
        body += chunk
        if len(body) > most_bytes:
            raise HttpError(too_large)
    return bytes(body)


def _settle(answer: Future[Response], request: Callable[[], Response]) -> None:
    with contextlib.suppress(InvalidStateError):  # The caller has given up.
        try:
            answer.set_result(request())
        except Exception as error:
            answer.set_exception(error)


def _shut_down(channel: socket.socket, _: object) -> None:
    with channel, contextlib.suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)
