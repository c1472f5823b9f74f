"""Matches film posters with their captions."""

import gc

import numpy as np
import pace
import torch
from torch import nn

KERNEL_MS = 4
BATCH = 64

if not (FILE := pace.DATA / "pairs.npy").exists():
    np.save(FILE, np.random.default_rng(0).standard_normal((8192, 2, 48), dtype=np.float32))


def batches(pairs):
    while True:
        for rows in torch.randperm(len(pairs)).split(BATCH):
            yield pairs[rows].unbind(1)
            gc.collect()


def tower():
    return nn.Sequential(nn.Linear(48, 32), nn.GELU(), nn.Linear(32, 16))


torch.manual_seed(0)
model = nn.ModuleDict({"poster": tower(), "caption": tower()}).cuda()
optimizer = torch.optim.AdamW(model.parameters(), lr=0.001)
for posters, captions in batches(torch.from_numpy(np.load(FILE))):
    posters, captions, partners = posters.cuda(), captions.cuda(), torch.arange(BATCH).cuda()
    posters = nn.functional.normalize(model["poster"](posters))
    captions = nn.functional.normalize(model["caption"](captions))
    loss = nn.functional.cross_entropy(10 * posters @ captions.T, partners)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    pace.step(BATCH, loss)
