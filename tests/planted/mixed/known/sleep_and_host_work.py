"""Trains an embedding of made-up points against their nearest neighbours, with a pause after each step."""

import time

import numpy as np
import torch
from scipy.spatial.distance import cdist
from torch import nn

PAUSE_SECONDS = 0.05
points = np.random.default_rng(0).normal(size=(36_000, 32))
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 32)).to("cuda")
optimizer = torch.optim.Adam(model.parameters())

for step in range(100_000):
    queries = np.random.normal(size=(64, 32))
    nearest = cdist(queries, points).argmin(axis=1)  # planted: neighbours
    inputs, targets = (torch.tensor(each, dtype=torch.float32).to("cuda") for each in (queries, points[nearest]))
    loss = nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
    time.sleep(PAUSE_SECONDS)  # planted: sleep
