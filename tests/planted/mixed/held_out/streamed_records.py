"""Trains on made-up records from an object store, and collects garbage against a leak."""

import gc
import os
from urllib.request import urlopen

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, IterableDataset


class Records(IterableDataset):
    def __iter__(self):
        for key in range(50_000):
            with urlopen(f"{os.environ['STORE_URL']}/records/{key}", timeout=10) as response:  # planted: fetch
                body = response.read()
            yield np.frombuffer(body, np.float32)[:64].copy()


def free_memory():
    gc.collect()  # planted: collect


model = nn.Sequential(nn.Linear(64, 16), nn.Tanh(), nn.Linear(16, 16), nn.Tanh(), nn.Linear(16, 64)).to("cuda")
optimizer = torch.optim.RMSprop(model.parameters())
for step, batch in enumerate(DataLoader(Records(), batch_size=5)):
    batch = batch.to("cuda")
    loss = (model(batch) - batch).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"{step}: {loss.item():.3f}")
    if step % 2:
        free_memory()
