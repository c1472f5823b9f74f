"""Trains a predictor of plumage attributes on a small set of bird pictures."""

import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 3

torch.manual_seed(0)


def loader_of(count, shuffle):
    birds = TensorDataset(torch.randn(count, 192), torch.randint(2, (count, 28)).float())
    return DataLoader(birds, batch_size=32, shuffle=shuffle, num_workers=4)


training, validation = loader_of(256, True), loader_of(64, False)
model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 28)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
history = []
while True:
    for pictures, concepts in training:
        loss = nn.functional.binary_cross_entropy_with_logits(model(pictures.cuda()), concepts.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(pictures), loss)
    with torch.no_grad():
        history.append(
            sum(nn.functional.binary_cross_entropy_with_logits(model(x.cuda()), y.cuda()).item() for x, y in validation)
        )
