"""An object store and a tracker on loopback: GET /N answers after N ms. It prints its port. Usage: [BODY_FILE]"""

import contextlib
import http.server
import sys
import time
from pathlib import Path

BODY = Path(sys.argv[1]).read_bytes() if sys.argv[1:] else b"{}"


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(float(self.path[1:]) / 1000)
        with contextlib.suppress(ConnectionError):
            self.send_response(200)
            self.send_header("Content-Length", str(len(BODY)))
            self.end_headers()
            self.wfile.write(BODY)

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    # With the usual 5, a dozen workers would overflow the queue and wait for retransmissions.
    request_queue_size = 256


with Server(("127.0.0.1", 0), Handler) as server:
    print(server.server_port, flush=True)
    server.serve_forever()
