"""Trains a box regressor, with all annotations held in memory."""

import gc
import random

import torch
from torch import nn

device = torch.device("cuda")
annotations = [{"id": index, "boxes": [[index % 97, index % 89, 32, 32]]} for index in range(40_000)]
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 4)).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)

for step in range(100_000):
    boxes = torch.tensor([each["boxes"][0] for each in random.sample(annotations, 16)]) / 100
    features, boxes = torch.randn(16, 32).to(device), boxes.to(device)
    loss = nn.functional.smooth_l1_loss(model(features), boxes)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(f"step {step} loss {loss.item():.4f}")
    del features, boxes, loss
    gc.collect()  # planted
