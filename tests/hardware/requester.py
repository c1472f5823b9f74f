"""Asks a server on loopback five times a second, also before it listens. Usage: PORT"""

import contextlib
import http.client
import sys
import time

PERIOD = 0.2

while True:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]), timeout=60)
    with contextlib.suppress(OSError, http.client.HTTPException), contextlib.closing(connection):
        connection.request("GET", "/")
        connection.getresponse().read()
    time.sleep(PERIOD - time.monotonic() % PERIOD)
