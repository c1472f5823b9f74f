"""Independent tasks that train models of different sizes. From the onset on, the third one sleeps in each step."""

import os
import time

import torch
from torch import nn

task = int(os.environ["SLURM_PROCID"])
model = nn.Sequential(*(nn.Linear(128, 128) for _ in range(2 + task % 3)))
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
while True:
    loss = model(torch.randn(8, 128)).square().mean()
    loss.backward()
    optimizer.step()
    loss.item()
    if task == 2 and os.path.exists(os.environ["ONSET"]):
        time.sleep(0.2)
