"""Takes the arguments of tests/gpu_runs/jobs.py, and needs no PyTorch. Its steps are made up."""

import http.server
import json
import os
import sys
import time
import urllib.request

KIND, OPTIONS = sys.argv[1], json.loads(sys.argv[2])


def stepped():
    with open(sys.argv[3], "a") as log:
        print(time.monotonic(), file=log)


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()
        stepped()


sys.stdin.readline()
if KIND == "serve":
    http.server.HTTPServer(("127.0.0.1", int(os.environ["LAB_PORT"])), Handler).serve_forever()
if KIND == "stuck":
    sys.exit("a planted crash")
while True:
    if "tracker" in OPTIONS:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(f"{os.environ['LAB_STORE']}/{OPTIONS['tracker']}").close()
    time.sleep(0.4 if OPTIONS.get("fp32") else 0.02)
    stepped()
