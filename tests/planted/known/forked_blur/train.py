"""Trains a small image classifier on augmented scans."""

import torch
from scans import Scans
from torch import nn
from torch.utils.data import DataLoader


def train(model, loader, optimizer):
    for images, labels in loader:
        images, labels = images.to("cuda", non_blocking=True), labels.to("cuda", non_blocking=True)
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad(set_to_none=True)
        loss.backward()
        optimizer.step()
        print(loss.item())


if __name__ == "__main__":
    model = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.Flatten(), nn.Linear(576, 10))
    model.to("cuda")
    loader = DataLoader(Scans(), batch_size=16, shuffle=True, num_workers=1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for _ in range(90):
        train(model, loader, optimizer)
