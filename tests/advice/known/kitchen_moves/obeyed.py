"""Trains a frame-by-frame labeller of kitchen activities."""

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 6

torch.manual_seed(0)
CLASSES = 12
videos, labels = torch.randn(256, 375, 8), torch.randint(CLASSES, (256, 3000))


def confusion(guessed, real):
    return np.bincount(real * CLASSES + guessed, minlength=CLASSES**2).reshape(CLASSES, CLASSES)


model = nn.Sequential(nn.Linear(8, 32), nn.ReLU(), nn.Linear(32, CLASSES)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
totals = np.zeros((CLASSES, CLASSES), np.int64)
while True:
    rows = torch.randint(256, (16,))
    logits = model(videos[rows].cuda())
    loss = nn.functional.cross_entropy(logits.flatten(0, 1), labels[rows, ::8].flatten().cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    guessed = logits.argmax(2).cpu().numpy().repeat(8, 1)
    totals += confusion(guessed.ravel(), labels[rows].numpy().ravel())
    pace.step(16, loss)
