"""Under `ulimit -n 1024`, every scrape answers 200 whatever other clients do."""

import contextlib
import os
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from gpuwhy.web.connections import MAX_CONNECTIONS
from tests.nvml_double import H100
from tests.support.processes import eventually

REQUEST = b"GET /metrics HTTP/1.1\r\nHost: x\r\n\r\n"


@pytest.fixture
def exporter(serve, make_gpus):
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    running = serve(
        f"--client.socket=@gpuwhy-floods-{os.getpid()}",
        gpus=make_gpus(*[H100] * 8),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )
    yield running
    assert all(running.scrape().by("source_up", "source").values())
    running.popen.terminate()
    assert running.popen.wait(20) == 0
    assert "level=error" not in running.log


def connect(exporter, cleanup, first=b""):
    channel = cleanup.enter_context(socket.socket())
    channel.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    channel.settimeout(60)
    channel.connect(("127.0.0.1", int(exporter.address.split(":")[1])))
    with contextlib.suppress(ConnectionError):
        channel.sendall(first)
    return channel


def descriptors(exporter):
    return len(os.listdir(f"/proc/{exporter.popen.pid}/fd"))


@pytest.mark.parametrize("first", [b"", b"GET /metr"], ids=["silent", "half a request"])
def test_a_thousand_idle_connections_are_capped_and_then_closed(exporter, cleanup, first):
    before = descriptors(exporter)
    for number in range(1000):
        last = connect(exporter, cleanup, first)
        if number % 100 == 99:
            exporter.scrape()
            assert descriptors(exporter) < before + MAX_CONNECTIONS + 50
    assert last.recv(1) == b""
    eventually(lambda: descriptors(exporter) <= before)


def test_readers_that_never_read(exporter, cleanup):
    for number in range(200):
        connect(exporter, cleanup, REQUEST * 20)
        if number % 20 == 19:
            exporter.scrape()


@pytest.mark.parametrize(
    ("request_bytes", "statuses"),
    [
        (b"GET /metrics HTTP/1.1\r\nHost: x\r\nA: " + b"a" * 20_000 + b"\r\n\r\n", (b"431", b"400")),
        (b"GET /" + b"a" * 20_000, (b"400",)),
        (b"GET /metrics HTTP/1.1\r\nHost: x\r\nContent-Length: 9999999999\r\n\r\n", (b"413",)),
        (b"POST /-/ready HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n", (b"413",)),
        (b"\x16\x03\x01 junk\r\n\r\n", (b"400",)),
    ],
    ids=["header", "address", "body", "chunks", "junk"],
)
def test_oversized_and_broken_requests_are_refused(exporter, cleanup, request_bytes, statuses):
    assert connect(exporter, cleanup, request_bytes).makefile("rb").read().split()[1] in statuses


def test_fifty_scrapers_at_once(exporter):
    with ThreadPoolExecutor(50) as pool:
        assert {answer[0] for answer in pool.map(exporter.fetch, ["/metrics"] * 500)} == {200}
