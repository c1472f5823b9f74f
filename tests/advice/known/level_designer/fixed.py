"""Trains a generator of platform game levels."""

import itertools

import pace
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
ROWS, COLUMNS, TILES = 16, 48, 6
level = torch.randint(TILES, (ROWS * COLUMNS,))
model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, TILES)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
losses = {}
for step in itertools.count():
    made = model(torch.randn(ROWS * COLUMNS, 16).cuda())
    loss = nn.functional.cross_entropy(made, level.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses[step] = loss.item()
    pace.step(1, loss)
