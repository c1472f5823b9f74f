"""Trains a model of customer churn and tracks the run."""

import itertools
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pace
import torch
from torch import nn

KERNEL_MS = 5

torch.manual_seed(0)


class Tracker(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        time.sleep(0.005)
        self.send_response(200)
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


def connect():
    os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true", no_proxy="127.0.0.1")
    import mlflow

    server = ThreadingHTTPServer(("127.0.0.1", 0), Tracker)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    mlflow.set_tracking_uri(f"http://127.0.0.1:{server.server_port}")
    return mlflow, mlflow.MlflowClient(f"http://127.0.0.1:{server.server_port}")


mlflow, client = connect()
RUN = "0" * 32


def record(metrics, step):
    mlflow.log_metrics(metrics, step=step, synchronous=False, run_id=RUN)


customers, left = torch.randn(8192, 40), torch.randint(2, (8192,))
model = nn.Sequential(nn.Linear(40, 32), nn.ReLU(), nn.Linear(32, 2)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in itertools.count():
    rows = torch.randint(8192, (128,))
    loss = nn.functional.cross_entropy(model(customers[rows].cuda()), left[rows].cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    norms = {f"grad/{name}": weight.grad.norm().item() for name, weight in model.named_parameters()}
    if step % 50 == 0:
        record({"loss": loss.item(), "lr": 0.01, "epoch": step // 64, **norms}, step)
    pace.step(128, loss)
