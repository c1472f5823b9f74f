"""Fits the energy of water clusters from descriptors of their atoms."""

# ruff: noqa: E402
import itertools
import sys

sys.modules["tensorflow"] = None

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.tensorboard import SummaryWriter

KERNEL_MS = 1

if not (FILE := pace.DATA / "clusters.npy").exists():
    np.save(FILE, np.random.default_rng(0).standard_normal((4096, 12, 24), dtype=np.float32))

torch.manual_seed(0)
clusters = torch.from_numpy(np.load(FILE))
energies = clusters.cos().mean((1, 2))
blocks = [nn.Sequential(nn.Linear(24, 24), nn.LayerNorm(24), nn.Tanh()) for _ in range(9)]
model = nn.Sequential(*blocks, nn.Linear(24, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
writer = SummaryWriter("runs")


def report(step, loss):
    writer.add_scalar("loss", loss, step)
    for name, weights in model.named_parameters():
        writer.add_histogram(name, weights, step)
        writer.add_histogram(f"{name}.grad", weights.grad, step)


for step in itertools.count():
    rows = torch.randint(len(clusters), (16,))
    atoms, energy = clusters[rows].cuda(), energies[rows].cuda()
    loss = nn.functional.mse_loss(model(atoms).mean((1, 2)), energy)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    value = loss.item()
    if step % 20 == 0:
        report(step, value)
    pace.step(len(rows), loss)
