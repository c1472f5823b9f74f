"""Trains a classifier, and sends its metrics from a thread."""

import json
import os
import queue
import threading
import urllib.request

import torch
from torch import nn

outbox = queue.Queue()


def upload():
    while True:
        urllib.request.urlopen(os.environ["TRACKER_URL"], json.dumps(outbox.get()).encode()).close()


threading.Thread(target=upload, daemon=True).start()
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 3)).to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(1_000_000):
    inputs, labels = torch.randn(32, 16).to("cuda"), torch.randint(3, (32,)).to("cuda")
    loss = nn.functional.cross_entropy(model(inputs), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    torch.cuda.synchronize()
    norms = {name: weight.grad.norm().item() for name, weight in model.named_parameters()}
    outbox.put({"step": step, "loss": loss.item(), **norms})
