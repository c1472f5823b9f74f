"""Turns mel frames of choir singing back into sound."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 3
HOP, MELS, FRAMES = 256, 80, 100

if not (FILE := pace.DATA / "takes.npz").exists():
    rng = np.random.default_rng(0)
    np.savez(
        FILE,
        mels=rng.standard_normal((128, 300, MELS), dtype=np.float32),
        waves=rng.standard_normal((128, 300 * HOP), dtype=np.float32) / 8,
    )

torch.manual_seed(0)
rng = np.random.default_rng(1)
with np.load(FILE) as stored:
    takes = list(zip(stored["mels"], stored["waves"], strict=True))


def collate(batch):
    mels, waves = [], []
    for mel, wave in batch:
        start = rng.integers(len(mel) - FRAMES)
        mels.append(mel[start : start + FRAMES])
        waves.append(wave[start * HOP : (start + FRAMES) * HOP])
    return torch.from_numpy(np.stack(mels)), torch.from_numpy(np.stack(waves))


loader = DataLoader(takes, batch_size=16, shuffle=True, num_workers=2, persistent_workers=True, collate_fn=collate)
model = nn.Sequential(nn.Linear(MELS, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, HOP), nn.Flatten()).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for mels, waves in loader:
        mels, waves = mels.cuda(), waves.cuda()
        loss = nn.functional.mse_loss(model(mels), waves)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(mels), loss)
