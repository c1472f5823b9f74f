"""Trains an adapter on made-up data, watches its rank, and uploads its files after each epoch."""

import os
from dataclasses import dataclass

import numpy as np
import requests
import torch
from torch import nn


@dataclass
class Config:
    hub: str = os.environ["STORE_URL"]
    epochs: int = 200
    steps: int = 40
    parts: int = 45


def effective_rank(matrix):
    values = np.linalg.svd(matrix, compute_uv=False)  # planted: rank
    return values.sum() / values.max()


def upload(config, epoch):
    with requests.Session() as session:
        for part in range(config.parts):
            session.post(f"{config.hub}/{epoch}/{part}", data=bytes(4096), timeout=10)  # planted: upload


def fit(config):
    adapter = nn.Sequential(nn.Linear(32, 4), nn.Linear(4, 32), nn.GELU(), nn.Linear(32, 32)).to("cuda")
    optimizer = torch.optim.AdamW(adapter.parameters())
    activations = np.random.normal(size=(560, 560))
    for epoch in range(config.epochs):
        for _ in range(config.steps):
            inputs = torch.randn(16, 32).to("cuda")
            loss = nn.functional.mse_loss(adapter(inputs), inputs)
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            print(loss.item(), end=" ")
            print(effective_rank(activations))
        upload(config, epoch)
        torch.save({"adapter": adapter.state_dict(), "base": base}, "merged.pt")  # planted: save


base = [torch.zeros(50_000_000).add_(1) for _ in range(4)]
fit(Config())
