"""Trains a classifier of furniture point clouds."""

import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
HEADER = "ply\nformat ascii 1.0\nelement vertex 2048\nproperty float x\nproperty float y\nproperty float z\nend_header"
if not (FOLDER := pace.DATA / "chairs").exists():
    FOLDER.mkdir()
    rng = np.random.default_rng(0)
    for number in range(128):
        np.savetxt(FOLDER / f"{number}.ply", rng.standard_normal((2048, 3)), "%.4f", header=HEADER, comments="")


def read_cloud(path):
    lines = path.read_text().splitlines()[7:]
    return torch.stack([torch.tensor([float(value) for value in line.split()]) for line in lines])


class Shapes(Dataset):
    def __len__(self):
        return 128

    def __getitem__(self, index):
        return read_cloud(FOLDER / f"{index}.ply")[::32], index % 8


loader = DataLoader(Shapes(), batch_size=8, shuffle=True)
model = nn.Sequential(nn.Linear(3, 32), nn.ReLU(), nn.Linear(32, 8)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for points, kinds in loader:
        loss = nn.functional.cross_entropy(model(points.cuda()).amax(1), kinds.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(kinds), loss)
