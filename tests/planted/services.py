"""A slow experiment tracker and a slow object store for the jobs to call, on loopback."""

import contextlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TRACKER_SECONDS = 0.07
STORE_SECONDS = 0.02
OBJECT_BYTES = 4096


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        # A job is ended in the middle of whatever it does.
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self):
        self.answer(STORE_SECONDS, bytes(OBJECT_BYTES))

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.answer(TRACKER_SECONDS, b"{}")

    def answer(self, seconds, body):
        time.sleep(seconds)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving():
    """Gives the environment variables through which a job finds the services."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        try:
            yield {"TRACKER_URL": url, "STORE_URL": url, "no_proxy": "127.0.0.1", "NO_PROXY": "127.0.0.1"}
        finally:
            server.shutdown()
