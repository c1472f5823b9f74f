"""Predicts the brightness of diffraction spots from their geometry."""

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 3

if not (FILE := pace.DATA / "spots.npy").exists():
    geometry = np.random.default_rng(0).standard_normal((17920, 12), dtype=np.float32)
    np.save(FILE, np.column_stack([geometry, np.sin(geometry).sum(1)]))

torch.manual_seed(0)
spots = torch.from_numpy(np.load(FILE))
work, free = spots[:16384], spots[16384:]
model = nn.Sequential(nn.Linear(12, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def error(batch):
    batch = batch.cuda()
    return nn.functional.smooth_l1_loss(model(batch[:, :-1]).squeeze(1), batch[:, -1])


@torch.no_grad()
def free_error():
    return torch.stack([error(batch) for batch in free.split(256)]).mean().item()


history = []
while True:
    for rows in torch.randperm(len(work)).split(256):
        loss = error(work[rows])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        record = {"work": loss.item()}
        record["free"] = free_error()
        history.append(record)
        pace.step(len(rows), loss)
