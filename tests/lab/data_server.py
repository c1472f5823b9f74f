"""Answers each request with as many bytes as it asks for, after as long as it asks. Usage: ADDRESS PORT"""

import contextlib
import socket
import socketserver
import struct
import sys
import time


class Handler(socketserver.BaseRequestHandler):
    def handle(self):
        # Which congestion control the host prefers must not decide how much a loss costs.
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        with contextlib.suppress(ConnectionError):
            while request := self.request.recv(8, socket.MSG_WAITALL):
                length, think_ms = struct.unpack("II", request)
                time.sleep(think_ms / 1000)
                self.request.sendall(bytes(length))


with socketserver.ThreadingTCPServer((sys.argv[1], int(sys.argv[2])), Handler) as server:
    server.daemon_threads = True
    print("listening", flush=True)
    server.serve_forever()
