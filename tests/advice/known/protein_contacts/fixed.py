"""Trains a classifier of protein folds on contact maps."""

import numpy as np
import pace
import torch
from datasets import Array3D, Dataset, Features, Value, load_from_disk
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
if not (FOLDER := pace.DATA / "contacts").exists():
    maps = np.random.default_rng(0).random((160, 96, 96, 4), dtype=np.float32)
    features = Features(contacts=Array3D((96, 96, 4), "float32"), fold=Value("int64"))
    Dataset.from_dict({"contacts": list(maps), "fold": np.arange(160) % 10}, features).save_to_disk(FOLDER)
proteins = load_from_disk(FOLDER).with_format("numpy")
model = nn.Sequential(nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for batch in proteins.iter(batch_size=8):
        contacts = torch.from_numpy(np.array(batch["contacts"], np.float32))
        loss = nn.functional.cross_entropy(model(contacts[:, :, 0, 0].cuda()), torch.tensor(batch["fold"]).cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(contacts), loss)
