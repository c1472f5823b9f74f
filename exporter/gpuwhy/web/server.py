"""Binds the address and runs uvicorn on it."""

import errno
import re
import socket

import uvicorn
from fastapi import FastAPI

from gpuwhy.errors import UserError

_FIXES = {
    errno.EADDRINUSE: "stop the program that uses the port, or choose another with --web.listen-address",
    errno.EACCES: "choose a port above 1023 with --web.listen-address",
}


def listen(address: str) -> socket.socket:
    match = re.fullmatch(r"(?:\[(.+)\]|([^:\[\]]*)):(\d{1,5})", address, re.ASCII)
    if not match or int(match[3]) > 65535:
        raise UserError(f"cannot read --web.listen-address {address!r}; write it like :19473 or 127.0.0.1:19473")
    host, port = match[1] or match[2], int(match[3])
    try:
        if not host:
            both = socket.has_dualstack_ipv6()
            return socket.create_server(
                ("", port), family=socket.AF_INET6 if both else socket.AF_INET, dualstack_ipv6=both
            )
        # IPv4 first, so that `localhost` means what Prometheus will try.
        family, _, _, _, resolved = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        return socket.create_server(resolved, family=family)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        fix = _FIXES.get(getattr(error, "errno", 0), "give --web.listen-address an address of this machine")
        raise UserError(f"cannot listen on {address}: {cause}; {fix}") from None


def describe(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("::", "0.0.0.0"):
        return f"http://localhost:{port}/ and on every other address of this machine"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def run(app: FastAPI, listener: socket.socket) -> None:
    """Returns or raises once a signal has stopped the server."""
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=1,
    )
    uvicorn.Server(config).run(sockets=[listener])
