"""Trains a discriminator that tells an expert walker's moves from a learner's."""

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 3

torch.manual_seed(0)
np.random.seed(0)
expert = np.random.default_rng(0).standard_normal((2_000_000, 12), dtype=np.float32)
model = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
targets = torch.cat([torch.ones(100, 1), torch.zeros(100, 1)]).cuda()


def expert_moves(count):
    rows = np.random.choice(len(expert), count, replace=True)
    return torch.from_numpy(expert[rows])


while True:
    moves = torch.cat([expert_moves(100), torch.randn(100, 12) + 0.3])
    loss = nn.functional.binary_cross_entropy_with_logits(model(moves.cuda()), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(200, loss)
