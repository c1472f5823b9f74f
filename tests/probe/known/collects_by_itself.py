"""A plain loop that keeps many small objects, so that Python's collector takes a third of its time."""

import gc

import torch
import truth
from torch import nn

KERNEL_MS = 5

records = [[number] for number in range(300_000)]
if truth.REPAIRED:
    gc.freeze()
    gc.set_threshold(100_000)
model = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for _ in range(300):
    boxes = [[number] for number in range(80_000)]
    loss = model(torch.randn(4, 16)).square().mean()
    loss.backward()
    optimizer.step()
    truth.step()
    loss.item()
