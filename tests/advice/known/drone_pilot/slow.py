"""Improves a drone's policy from recorded fragments of flight."""

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 3
FRAGMENTS, LONGEST = 32768, 3

if not (FILE := pace.DATA / "flights.npz").exists():
    rng = np.random.default_rng(0)
    np.savez(
        FILE,
        views=rng.standard_normal((FRAGMENTS, LONGEST, 6), dtype=np.float32),
        actions=rng.integers(0, 4, (FRAGMENTS, LONGEST)),
        advantages=rng.random((FRAGMENTS, LONGEST), dtype=np.float32),
        lengths=rng.integers(1, LONGEST + 1, FRAGMENTS),
    )


class Experience:
    def __init__(self, views, actions, advantages, lengths):
        self.longest, self.count = int(max(lengths)), int(sum(lengths))
        self.views, self.actions, self.advantages = (each[:, : self.longest] for each in (views, actions, advantages))
        self.real = torch.arange(self.longest).cuda() < lengths[:, None]


torch.manual_seed(0)
with np.load(FILE) as stored:
    flights = {name: torch.from_numpy(stored[name]).cuda() for name in stored.files}
policy = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 4)).cuda()
optimizer = torch.optim.SGD(policy.parameters(), lr=0.01)
while True:
    for rows in torch.randperm(FRAGMENTS).cuda().split(4096):
        batch = Experience(**{name: values[rows] for name, values in flights.items()})
        chosen = policy(batch.views).log_softmax(2).gather(2, batch.actions[..., None]).squeeze(2)
        loss = -(chosen * batch.advantages * batch.real).sum() / batch.count
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(batch.count, loss)
