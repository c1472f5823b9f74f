"""Marks glands in tiles of stained tissue."""

import numpy as np
import pace
import torch
from sklearn.metrics import confusion_matrix
from torch import nn

KERNEL_MS = 3

if not (FILE := pace.DATA / "tiles.npy").exists():
    np.save(FILE, np.random.default_rng(0).integers(0, 256, (128, 1, 256, 256), dtype=np.uint8))

torch.manual_seed(0)
tiles = torch.from_numpy(np.load(FILE))
glands = tiles > 150
model = nn.Sequential(
    nn.Conv2d(1, 4, 8, 8), nn.ReLU(), nn.Conv2d(4, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 64, 1), nn.PixelShuffle(8)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    counts = np.zeros((2, 2))
    for rows in torch.randperm(len(tiles)).split(8):
        batch, masks = tiles[rows].cuda() / 255, glands[rows].cuda()
        scores = model(batch)
        loss = nn.functional.binary_cross_entropy_with_logits(scores, masks.float())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        truth = masks.flatten().cpu().numpy().astype(int)
        guess = (scores.detach() > 0).flatten().cpu().numpy().astype(int)
        counts += confusion_matrix(truth, guess, labels=[0, 1])
        pace.step(len(rows), loss)
    print(f"pixel accuracy {counts.trace() / counts.sum():.3f}")
