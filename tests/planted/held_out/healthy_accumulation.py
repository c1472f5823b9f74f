"""Accumulates gradients, and prepares each small batch while the last one still runs."""

import gc

import numpy as np
import torch
from torch import nn


def augment(rng):
    images = rng.standard_normal((16, 160, 160))
    return torch.from_numpy(np.sort(images, axis=-1)[:, 0, :32].astype(np.float32))


model = nn.Sequential(nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32)).cuda()
optimizer, rng = torch.optim.AdamW(model.parameters()), np.random.default_rng(0)
for step in range(1, 1_000_000):
    inputs = augment(rng).cuda(non_blocking=True)
    loss = (model(inputs) - inputs).square().mean() / 4
    loss.backward()
    if step % 4 == 0:
        optimizer.step()
        optimizer.zero_grad()
        gc.collect(0)
    if step % 40 == 0:
        print(step, loss.item())
