"""Trains a denoiser on frames of ultrasound channel data."""

import h5py
import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
if not (FILE := pace.DATA / "carotid_b.h5").exists():
    with h5py.File(FILE, "w") as scan:
        raw = np.random.default_rng(0).integers(-60, 60, (400, 512, 64), dtype=np.int16)
        scan.create_dataset("raw", data=raw, compression="gzip", compression_opts=1, chunks=(1, 512, 64))


class Frames(Dataset):
    def __init__(self):
        self.scan = h5py.File(FILE)

    def __len__(self):
        return len(self.scan["raw"])

    def __getitem__(self, index):
        return self.scan["raw"][index].astype(np.float32).mean(0) / 3


loader = DataLoader(Frames(), batch_size=8, shuffle=True)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 64)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for clean in loader:
        noisy = clean + torch.randn_like(clean) / 4
        loss = nn.functional.mse_loss(model(noisy.cuda()), clean.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(clean), loss)
