"""An autoencoder that downloads each shard when it needs it. From the onset, one node's gateway is throttled."""

import http.client
import itertools
import multiprocessing
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

ONSET, RANK = Path(os.environ["ONSET"]), int(os.environ["RANK"])
WIDTH, BATCH, BATCHES_A_SHARD = 128, 8, 25
THROTTLED_RANK, THROTTLED_SECONDS = 1, 3


class Gateway(BaseHTTPRequestHandler):
    """Stands in for the node's gateway to an object store."""

    def do_GET(self):
        if RANK == THROTTLED_RANK and ONSET.exists():
            time.sleep(THROTTLED_SECONDS)
        body = os.urandom(BATCHES_A_SHARD * BATCH * WIDTH)
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(server):
    """It must end with its rank, even if that is killed."""
    threading.Thread(target=server.serve_forever, daemon=True).start()
    multiprocessing.parent_process().join()


def download(port, number):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    connection.request("GET", f"/train/{RANK}-{number:06}.bin")
    body = connection.getresponse().read()
    connection.close()
    return np.frombuffer(body, np.uint8).reshape(-1, BATCH, WIDTH)


def batches(port):
    for number in itertools.count():
        yield from torch.from_numpy(download(port, number).astype(np.float32) / 255)


def main():
    with HTTPServer(("127.0.0.1", 0), Gateway) as server:
        multiprocessing.get_context("fork").Process(target=serve, args=(server,), daemon=True).start()
    dist.init_process_group("gloo")
    layers = [part for _ in range(4) for part in (nn.Linear(WIDTH, WIDTH), nn.Sigmoid())]
    model = DistributedDataParallel(nn.Sequential(*layers))
    optimizer = torch.optim.Adam(model.parameters())
    for step, images in enumerate(batches(server.server_port)):
        loss = nn.functional.mse_loss(model(images), images)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if RANK == 0 and step % 50 == 0:
            print(f"step {step} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
