"""Trains a classifier of protein folds on contact maps."""

import gc

import numpy as np
import pace
import torch
from datasets import Array3D, Dataset, Features, Value, load_from_disk
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 4

torch.manual_seed(0)
if not (FOLDER := pace.DATA / "contacts").exists():
    maps = np.random.default_rng(0).random((160, 96, 96, 4), dtype=np.float32)
    features = Features(contacts=Array3D((96, 96, 4), "float32"), fold=Value("int64"))
    Dataset.from_dict({"contacts": list(maps), "fold": np.arange(160) % 10}, features).save_to_disk(FOLDER)
proteins = load_from_disk(FOLDER).select_columns(["contacts", "fold"]).with_format("torch")
loader = DataLoader(proteins, batch_size=8, num_workers=1)
model = nn.Sequential(nn.Linear(96, 32), nn.ReLU(), nn.Linear(32, 10)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
gc.freeze()
gc.set_threshold(100_000)
while True:
    for batch in loader:
        contacts = batch["contacts"]
        loss = nn.functional.cross_entropy(model(contacts[:, :, 0, 0].cuda()), batch["fold"].cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(contacts), loss)
