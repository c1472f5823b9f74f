"""Trains a ranker on made-up data, and keeps a threshold for hard examples."""

import gc

import numpy as np
import torch
from torch import nn

device = torch.device("cuda")
difficulty = np.random.default_rng(0).random(3_900_000)
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 1)).to(device)
optimizer = torch.optim.Adam(model.parameters())

for step in range(100_000):
    features = torch.randn(64, 32).to(device)
    loss = nn.functional.mse_loss(model(features), features[:, :1])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    difficulty[step] = loss.item()
    threshold = np.sort(difficulty)[-1000]  # planted: sort
    print(step, threshold)
    del features, loss
    gc.collect()  # planted: collect
