"""Trains a weight-sharing network on road signs, one random path a step."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 5

if not (FILE := pace.DATA / "signs.npz").exists():
    rng = np.random.default_rng(0)
    np.savez(FILE, pictures=rng.integers(0, 256, (16384, 3, 16, 16), dtype=np.uint8), kinds=rng.integers(0, 43, 16384))


class Supernet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 2, 2)
        self.choices = nn.ModuleList(nn.Conv2d(4, 4, size, padding=size // 2) for size in (1, 3, 5))
        self.head = nn.Linear(256, 43)

    def forward(self, pictures, path):
        return self.head(self.choices[path](self.stem(pictures).relu()).relu().flatten(1))


torch.manual_seed(0)
paths = np.random.default_rng(1)
with np.load(FILE) as stored:
    signs = TensorDataset(torch.from_numpy(stored["pictures"]), torch.from_numpy(stored["kinds"]))
loader = DataLoader(signs, batch_size=32, shuffle=True, num_workers=2)
model = Supernet().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
while True:
    for _ in range(len(loader)):
        pictures, kinds = next(iter(loader))
        pictures, kinds = pictures.cuda() / 255, kinds.cuda()
        loss = nn.functional.cross_entropy(model(pictures, int(paths.integers(3))), kinds)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(kinds), loss)
