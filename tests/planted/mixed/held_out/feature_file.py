"""Trains on rows of a made-up feature file that it keeps out of the page cache, and tracks their drift."""

import os
import random

import numpy as np
import torch
from scipy import stats
from torch import nn

ROWS, ROW_BYTES = 30_000, 4096


class FeatureFile:
    def __init__(self, path):
        self.descriptor = os.open(path, os.O_RDONLY)
        os.fsync(self.descriptor)
        os.posix_fadvise(self.descriptor, 0, 0, os.POSIX_FADV_RANDOM)

    def sample(self, count):
        offsets = [row * ROW_BYTES for row in random.sample(range(ROWS), count)]
        os.posix_fadvise(self.descriptor, 0, 0, os.POSIX_FADV_DONTNEED)  # planted: read
        rows = [os.pread(self.descriptor, 64, offset) for offset in offsets]  # planted: read
        return torch.frombuffer(bytearray().join(rows), dtype=torch.float32).view(count, -1)


np.random.default_rng(0).random(ROWS * ROW_BYTES // 4, dtype=np.float32).tofile("features.bin")
features, history = FeatureFile("features.bin"), np.random.random(200_000)
model = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 1)).to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in range(100_000):
    batch = features.sample(800)
    drift = stats.ks_2samp(history, batch.flatten().numpy(), method="asymp")  # planted: drift
    loss = nn.functional.mse_loss(model(batch.to("cuda")), batch[:, :1].to("cuda"))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item(), drift.pvalue)
