"""Trains a roof detector on aerial tiles."""

import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
tiles = torch.randint(256, (24, 3, 900, 900), dtype=torch.uint8)


def normalise(picture):
    return (picture.float() - 110) / 55


def flip(picture):
    return picture.flip(1 + int(torch.randint(2, ())))


def crop(picture):
    top, left = torch.randint(900 - 64, (2,)).tolist()
    return picture[:, top : top + 64, left : left + 64]


class Tiles(Dataset):
    def __init__(self, transforms):
        self.transforms = transforms

    def __len__(self):
        return 960

    def __getitem__(self, index):
        picture = tiles[index % len(tiles)]
        for transform in self.transforms:
            picture = transform(picture)
        return picture[:, ::8, ::8].flatten(), index % 2


loader = DataLoader(Tiles([normalise, flip, crop]), batch_size=12, shuffle=True, num_workers=1, persistent_workers=True)
model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 2)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for pictures, roofs in loader:
        loss = nn.functional.cross_entropy(model(pictures.cuda()), roofs.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(roofs), loss)
