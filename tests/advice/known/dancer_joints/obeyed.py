"""Finds the joints of dancers in small pictures."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3
SIDE, JOINTS, SIGMA, REACH = 40, 14, 3.0, 9

if not (FILE := pace.DATA / "dancers.npz").exists():
    rng = np.random.default_rng(0)
    np.savez(
        FILE,
        pictures=rng.integers(0, 256, (512, 3, SIDE, SIDE), dtype=np.uint8),
        joints=rng.uniform(6, SIDE - 6, (512, JOINTS, 2)),
    )


class Dancers(Dataset):
    def __init__(self):
        with np.load(FILE) as stored:
            self.pictures, self.joints = stored["pictures"], stored["joints"]

    def __len__(self):
        return len(self.pictures)

    def __getitem__(self, index):
        target = np.zeros((JOINTS, SIDE, SIDE), dtype=np.float32)
        for plane, (across, down) in zip(target, self.joints[index].tolist(), strict=True):
            top, bottom = max(0, int(down) - REACH), min(SIDE, int(down) + REACH + 1)
            left, right = max(0, int(across) - REACH), min(SIDE, int(across) + REACH + 1)
            y, x = np.arange(top, bottom)[:, None], np.arange(left, right)
            blob = np.exp(-((x - across) ** 2 + (y - down) ** 2) / (2 * SIGMA**2))
            plane[top:bottom, left:right] = np.maximum(plane[top:bottom, left:right], blob)
        return self.pictures[index].astype(np.float32) / 255, target


torch.manual_seed(0)
loader = DataLoader(Dancers(), batch_size=16, shuffle=True, num_workers=2, persistent_workers=True)
model = nn.Sequential(
    nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, JOINTS, 1)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for pictures, targets in loader:
        pictures, targets = pictures.cuda(), targets.cuda()
        loss = nn.functional.mse_loss(model(pictures), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(pictures), loss)
