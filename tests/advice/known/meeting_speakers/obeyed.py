"""Trains a model of who speaks when in meetings."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset

KERNEL_MS = 4

torch.manual_seed(0)
FILES, TURNS = 8000, 100


class Chunks(IterableDataset):
    def __init__(self):
        self.rng = np.random.default_rng(0)
        self.turns = np.zeros(FILES * TURNS, [("file", "i4"), ("start", "f4"), ("end", "f4"), ("speaker", "i4")])
        self.turns["file"] = np.arange(FILES).repeat(TURNS)
        self.turns["start"] = self.rng.uniform(0, 600, len(self.turns))
        self.turns["end"] = self.turns["start"] + 6
        self.turns["speaker"] = self.rng.integers(0, 4, len(self.turns))
        self.by_file = np.split(self.turns, np.searchsorted(self.turns["file"], np.arange(1, FILES)))

    def chunk(self, file, start):
        turns = self.by_file[file]
        active = np.zeros(4, np.float32)
        active[turns["speaker"][(turns["start"] < start + 5) & (turns["end"] > start)]] = 1
        return self.rng.standard_normal(60, dtype=np.float32), active

    def __iter__(self):
        while True:
            yield self.chunk(int(self.rng.integers(FILES)), self.rng.uniform(0, 595))


model = nn.Sequential(nn.Linear(60, 32), nn.ReLU(), nn.Linear(32, 4)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for sound, active in DataLoader(Chunks(), batch_size=48, num_workers=1):
    loss = nn.functional.binary_cross_entropy_with_logits(model(sound.cuda()), active.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(len(sound), loss)
