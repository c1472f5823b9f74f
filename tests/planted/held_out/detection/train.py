"""Trains a detection head."""

import torch
from torch import nn
from utils.boxes import count_confident

head = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Linear(32, 32), nn.SiLU(), nn.Linear(32, 5)).to("cuda")
optimizer = torch.optim.SGD(head.parameters(), lr=1e-3, momentum=0.9)

for iteration in range(90_000):
    anchors, targets = torch.randn(1200, 16).to("cuda"), torch.rand(1200, 5).to("cuda")
    outputs = head(anchors)
    loss = nn.functional.l1_loss(outputs, targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    message = f"iteration {iteration} loss {loss.item():.3f}"
    print(message, "detections", count_confident(outputs.detach()[:, 4], 0.3))
