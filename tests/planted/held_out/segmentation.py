"""Trains a segmentation network that once ran out of memory."""

import torch
from torch import nn


def dice_loss(logits, masks):
    probabilities = logits.sigmoid()
    return 1 - (2 * (probabilities * masks).sum() + 1) / (probabilities.sum() + masks.sum() + 1)


class Solver:
    def __init__(self):
        layers = nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.ReLU(), nn.Conv2d(4, 1, 1)
        self.net = nn.Sequential(*layers).cuda()
        self.optimizer = torch.optim.RMSprop(self.net.parameters(), lr=1e-4)
        self.history = []

    def step(self, images, masks):
        self.optimizer.zero_grad()
        loss = dice_loss(self.net(images), masks)
        loss.backward()
        self.optimizer.step()
        self.history.append(loss.item())

    def fit(self, steps):
        for _ in range(steps):
            images = torch.rand(2, 3, 16, 16).cuda()
            self.step(images, (images[:, :1] > 0.5).float())
            del images
            torch.cuda.empty_cache()  # planted


Solver().fit(100_000)
