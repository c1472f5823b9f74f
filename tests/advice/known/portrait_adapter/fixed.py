"""Trains a small adapter on portrait latents and draws previews as it goes."""

import itertools

import pace
import torch
from torch import nn

KERNEL_MS = 12

torch.manual_seed(0)
latents = torch.randn(4096, 64)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 64)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def tidy():
    return


def preview():
    tidy()
    with torch.no_grad():
        picture = model(latents[:4].cuda()).cpu()
    tidy()
    return picture


previews = []
for step in itertools.count(1):
    clean = latents[torch.randint(4096, (16,))].cuda()
    noise = torch.randn(16, 64).cuda()
    loss = nn.functional.mse_loss(model(clean + noise), noise)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    if step % 3 == 0:
        previews.append(preview())
    pace.step(16, loss)
