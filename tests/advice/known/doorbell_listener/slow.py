"""Trains a doorbell detector on clips played in simulated rooms."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
rng = np.random.default_rng(0)
clips = rng.standard_normal((512, 16000), dtype=np.float32)
rooms = (rng.standard_normal((16, 6000)) * np.exp(-np.arange(6000) / 900) / 20).astype(np.float32)


class Clips(Dataset):
    def __len__(self):
        return len(clips)

    def __getitem__(self, index):
        heard = np.convolve(clips[index], rooms[index % 16])[:16000]
        return np.abs(heard).reshape(100, 160).mean(1), index % 2


loader = DataLoader(Clips(), batch_size=16, shuffle=True, num_workers=1)
model = nn.Sequential(nn.Linear(100, 32), nn.ReLU(), nn.Linear(32, 2)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for levels, rings in loader:
        loss = nn.functional.cross_entropy(model(levels.cuda()), rings.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(rings), loss)
