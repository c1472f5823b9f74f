"""A real Prometheus with made-up samples, and small servers on loopback that stand for nodes and stores."""

import contextlib
import http.server
import subprocess
import threading
import time

from tests.support.processes import eventually
from tests.support.prometheus import Prometheus
from tests.support.tools import tool


@contextlib.contextmanager
def backfilled(folder, lines, *flags):
    """Each series' lines must be in the order of time."""
    (folder / "samples").write_text("".join(sorted(lines, key=lambda each: each.partition("{")[0])) + "# EOF\n")
    backfill = (tool("promtool"), "tsdb", "create-blocks-from", "openmetrics", folder / "samples", folder / "tsdb")
    subprocess.run(backfill, check=True, capture_output=True)
    (folder / "prometheus.yml").write_text("{}")
    with Prometheus(folder / "prometheus.yml", "--storage.tsdb.retention.time=1y", *flags) as prometheus:
        eventually(lambda: prometheus.query("last_over_time(gpuwhy_workload_gpus[1d])"))
        yield prometheus


def trickle():
    for _ in range(100):
        yield b" "
        time.sleep(0.1)


class Server(http.server.ThreadingHTTPServer):
    """`answer` takes the request, and gives the status and the body. The body may come in pieces."""

    request_queue_size = 256

    def __init__(self, answer=None, tls=None, address=("127.0.0.1", 0)):
        super().__init__(address, _Handler)
        self.answer, self.requests, self.address = answer, [], f"127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, body = self.server.answer(self)
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()
            for piece in [body] if isinstance(body, bytes) else body:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass
