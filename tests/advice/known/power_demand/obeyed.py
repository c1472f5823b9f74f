"""Trains a forecaster of hourly power demand."""

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
rng = np.random.default_rng(0)
meters = rng.standard_normal((64, 8760, 8), dtype=np.float32)


def windows():
    while True:
        meter, start = rng.integers(64), rng.integers(8000)
        yield {"past": meters[meter, start : start + 336], "future": meters[meter, start + 336 : start + 360, 0]}


def batchify(entries):
    return {key: torch.from_numpy(np.stack([entry[key] for entry in entries])).cuda() for key in entries[0]}


model = nn.Sequential(nn.Linear(336, 32), nn.ReLU(), nn.Linear(32, 24)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
stream = windows()
while True:
    batch = batchify([next(stream) for _ in range(96)])
    loss = nn.functional.mse_loss(model(batch["past"][:, :, 0]), batch["future"])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(96, loss)
