"""Distils a teacher into a student."""

import torch
from cluster import Preemption
from torch import nn

teacher = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.Linear(64, 10)).cuda().eval()
student = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 10)).cuda()
optimizer = torch.optim.AdamW(student.parameters())
preemption, losses = Preemption("STOP"), []

for step in range(500_000):
    inputs = torch.randn(64, 32).cuda(non_blocking=True)
    with torch.no_grad():
        soft = teacher(inputs).softmax(-1)
    loss = nn.functional.kl_div(student(inputs).log_softmax(-1), soft, reduction="batchmean")
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
    if step % 8 == 0 and preemption.is_requested():
        break
