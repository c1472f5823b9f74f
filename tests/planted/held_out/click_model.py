"""Trains a click model straight from shards of CSV."""

from pathlib import Path

import numpy as np
import torch
from torch import nn


def make_example_shards(folder):
    folder.mkdir(exist_ok=True)
    for number in range(3):
        np.savetxt(folder / f"part-{number}.csv", np.random.rand(5000, 21), fmt="%.5f", delimiter=",")
    return sorted(folder.glob("*.csv"))


def batches(shards):
    while True:
        for shard in shards:
            table = np.genfromtxt(  # planted
                shard,
                delimiter=",",
                dtype=np.float32,
                filling_values=0,
            )
            yield torch.from_numpy(table[:, 1:]), torch.from_numpy(table[:, :1].round())


device = torch.device("cuda")
model = nn.Sequential(nn.Linear(20, 8), nn.ReLU(), nn.Linear(8, 8), nn.ReLU(), nn.Linear(8, 1)).to(device)
optimizer = torch.optim.Adagrad(model.parameters())
for features, clicked in batches(make_example_shards(Path("shards"))):
    loss = nn.functional.binary_cross_entropy_with_logits(model(features.to(device)), clicked.to(device))
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print(f"log loss {loss.item():.4f}")
