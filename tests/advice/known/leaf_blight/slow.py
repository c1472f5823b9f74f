"""Trains a classifier of leaf diseases."""

import numpy as np
import pace
import torch
from skimage import transform
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 5

torch.manual_seed(0)
leaves = np.random.default_rng(0).integers(0, 256, (128, 300, 400, 3), dtype=np.uint8)


class Leaves(Dataset):
    def __len__(self):
        return 2048

    def __getitem__(self, index):
        picture = leaves[index % len(leaves)] / np.float32(255)
        picture = transform.resize(picture, (96, 96))
        return picture[::12, ::12].flatten(), index % 4


loader = DataLoader(Leaves(), batch_size=16, shuffle=True, num_workers=2)
model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 4)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for pictures, diseases in loader:
        loss = nn.functional.cross_entropy(model(pictures.cuda()), diseases.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(diseases), loss)
