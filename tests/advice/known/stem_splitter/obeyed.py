"""Trains a separator of vocals from music."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset, get_worker_info

KERNEL_MS = 6

torch.manual_seed(0)


class Mixes(Dataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.audio = self.rng.standard_normal(2_000_000, dtype=np.float32)
        self.tracks = [{"path": f"songs/{number:05}", "offset": number * 100} for number in range(16000)]
        self.by_path = {track["path"]: track for track in self.tracks}
        self.chunks = [(track["path"], start) for track in self.tracks for start in (0, 128)]

    def __len__(self):
        return len(self.chunks)

    def source(self, path, start):
        track = self.by_path[path]
        return self.audio[track["offset"] + start :][:128]

    def __getitem__(self, index):
        vocals = self.source(*self.chunks[index])
        backing = sum(self.source(*self.chunks[other]) for other in self.rng.integers(len(self), size=3))
        return vocals + backing, vocals


def seed_worker(_):
    worker = get_worker_info()
    worker.dataset.rng = np.random.default_rng(worker.seed)


loader = DataLoader(Mixes(), batch_size=16, shuffle=True, num_workers=2, worker_init_fn=seed_worker)
model = nn.Sequential(nn.Linear(128, 32), nn.ReLU(), nn.Linear(32, 128)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for mix, vocals in loader:
        loss = nn.functional.l1_loss(model(mix.cuda()), vocals.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(mix), loss)
