"""Tells field crops apart from a year of monthly satellite readings."""

import numpy as np
import pace
import pandas as pd
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3
BANDS, MONTHS = [f"B{number:02}" for number in range(16)], 12
COLUMNS = [[f"{band}-m{month}" for band in BANDS] for month in range(MONTHS)]

if not (FILE := pace.DATA / "fields.parquet").exists():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(0, 1e4, (8192, MONTHS * len(BANDS))), columns=np.ravel(COLUMNS))
    table["crop"] = rng.integers(0, 6, len(table)).astype(float)
    table.to_parquet(FILE)


class Fields(Dataset):
    def __init__(self):
        table = pd.read_parquet(FILE)
        self.readings = np.stack([table[month].to_numpy(dtype=np.float32) for month in COLUMNS], axis=1)
        self.crops = table["crop"].to_numpy()

    def __len__(self):
        return len(self.crops)

    def __getitem__(self, index):
        return self.readings[index] / 1e4, int(self.crops[index])


torch.manual_seed(0)
loader = DataLoader(Fields(), batch_size=128, shuffle=True, num_workers=2, persistent_workers=True)
model = nn.Sequential(nn.Linear(16, 8), nn.ReLU(), nn.Flatten(), nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 6)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for readings, crops in loader:
        loss = nn.functional.cross_entropy(model(readings.cuda()), crops.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(crops), loss)
