"""Trains on made-up JSON annotations, and shares its status with a thread that prints it."""

import json
import random
import threading
import time

import torch
from torch import nn


class Status(threading.Thread):
    def __init__(self):
        super().__init__(daemon=True)
        self.lock, self.changed, self.values = threading.Lock(), threading.Event(), {}

    def run(self):
        while self.changed.wait():
            with self.lock:
                self.changed.clear()
                print(self.values)
                time.sleep(0.2)  # planted: lock

    def update(self, **values):
        with self.lock:  # planted: lock
            self.values.update(values)
        self.changed.set()


def boxes_of(document):
    boxes = [row[:4] for row in json.loads(document)["boxes"]]  # planted: parse
    return torch.tensor(boxes)


document = json.dumps({"boxes": [[random.random() for _ in range(2000)] for _ in range(64)]})
model = nn.Sequential(nn.Linear(4, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4)).to("cuda")
optimizer = torch.optim.Adam(model.parameters())
status = Status()
status.start()
for step in range(100_000):
    boxes = boxes_of(document).to("cuda")
    loss = nn.functional.huber_loss(model(boxes), boxes)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    status.update(step=step, loss=loss.item())
