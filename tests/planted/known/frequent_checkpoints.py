"""Trains against a memory bank, and saves often because the machine may be taken away."""

import os

import torch
from torch import nn


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 128))
        self.register_buffer("bank", torch.randn(200_000, 128))

    def forward(self, inputs):
        return self.layers(inputs) @ self.bank[:64].T


def save(model, optimizer, step):
    with open("last.pt", "wb") as file:  # planted
        torch.save(  # planted
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step},
            file,
        )
        os.fsync(file.fileno())  # planted


model = Encoder().to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
for step in range(1, 100_000):
    loss = nn.functional.cross_entropy(model(torch.randn(64, 32).to("cuda")), torch.arange(64))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, float(loss.detach()))
    if step % 4 == 0:
        save(model, optimizer, step)
