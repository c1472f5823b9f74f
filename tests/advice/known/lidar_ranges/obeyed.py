"""Trains a range-image completer on lidar sweeps."""

import numpy as np
import pace
import pyarrow as pa
import pyarrow.parquet as pq
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 5

torch.manual_seed(0)
if not (FILE := pace.DATA / "sweeps_a.parquet").exists():
    rng = np.random.default_rng(0)
    sweeps = pa.table(
        {"stamp": rng.permutation(120), "ranges": list(rng.random((120, 24576), dtype=np.float32).round(2))}
    )
    pq.write_table(sweeps, FILE)


class Sweeps(Dataset):
    def __init__(self):
        table = pq.read_table(FILE, columns=["stamp", "ranges"])
        self.ranges = dict(zip(table["stamp"].to_pylist(), table["ranges"].to_numpy(), strict=True))

    def __len__(self):
        return 120

    def __getitem__(self, index):
        return self.ranges[index][::192].copy()


loader = DataLoader(Sweeps(), batch_size=6, shuffle=True, num_workers=1, persistent_workers=True)
model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 64)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for ranges in loader:
        loss = nn.functional.mse_loss(model(ranges[:, ::2].cuda()), ranges[:, 1::2].cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(ranges), loss)
