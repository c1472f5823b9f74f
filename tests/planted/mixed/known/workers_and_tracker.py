"""Trains on made-up scans that a worker denoises, and reports each step to a tracker."""

import os

import numpy as np
import requests
import torch
from scipy import ndimage
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Scans(Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        image = np.random.default_rng(index).random((160, 160), dtype=np.float32)
        image = ndimage.median_filter(image, size=7)  # planted: augment
        return torch.from_numpy(image[::10, ::10].flatten()), index % 10


model = nn.Sequential(nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10)).to("cuda")
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
session, url = requests.Session(), os.environ["TRACKER_URL"]
for step, (images, labels) in enumerate(DataLoader(Scans(), batch_size=11, num_workers=1)):
    loss = nn.functional.cross_entropy(model(images.to("cuda")), labels.to("cuda"))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    metrics = {"step": step, "loss": loss.item()}
    session.post(f"{url}/metrics", json=metrics, timeout=10)  # planted: tracker
