"""Trains a forecaster of daily sales for the items of a chain of stores."""

import numpy as np
import pace
import pandas as pd
import torch
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
rng = np.random.default_rng(0)
ITEMS, DAYS = 512, 3600
sales = pd.DataFrame(
    {
        "item": np.tile([f"item_{number}" for number in range(ITEMS)], DAYS),
        "day": np.arange(DAYS).repeat(ITEMS),
        "sold": rng.random(ITEMS * DAYS, dtype=np.float32),
    }
)


class Series:
    def __init__(self, frame):
        self.groups = list(frame.groupby("item"))

    def __iter__(self):
        for _, rows in self.groups:
            start = rng.integers(DAYS - 63)
            yield rows["sold"].to_numpy()[start : start + 63]


series = Series(sales)
model = nn.Sequential(nn.Linear(56, 32), nn.ReLU(), nn.Linear(32, 7)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    windows = []
    for window in series:
        windows.append(window)
        if len(windows) == 256:
            batch, windows = torch.from_numpy(np.stack(windows)).cuda(), []
            loss = nn.functional.mse_loss(model(batch[:, :56]), batch[:, 56:])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()
            pace.step(256, loss)
