"""Flags findings on chest radiographs."""

import numpy as np
import pace
import torch
from PIL import Image
from skimage.transform import resize
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3
COUNT, SIDE = 128, 64

if not (LABELS := pace.DATA / "findings.npy").exists():
    rng = np.random.default_rng(0)
    for index in range(COUNT):
        film = Image.fromarray(rng.integers(0, 256, (24, 24), dtype=np.uint8))
        film.resize((512, 512), Image.Resampling.BICUBIC).save(pace.DATA / f"film{index}.jpg")
    np.save(LABELS, (rng.random((COUNT, 14)) < 0.2).astype(np.float32))


class Films(Dataset):
    def __init__(self):
        self.findings = np.load(LABELS)

    def __len__(self):
        return COUNT

    def __getitem__(self, index):
        film = np.asarray(Image.open(pace.DATA / f"film{index}.jpg"), dtype=np.float32) / 127.5 - 1
        film = resize(film, (SIDE, SIDE), preserve_range=True)
        return film[None].astype(np.float32), self.findings[index]


torch.manual_seed(0)
loader = DataLoader(Films(), batch_size=8, shuffle=True)
model = nn.Sequential(
    nn.Conv2d(1, 4, 4, 4), nn.ReLU(), nn.Conv2d(4, 8, 4, 4), nn.ReLU(), nn.Flatten(), nn.Linear(128, 14)
).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.05)
while True:
    for films, findings in loader:
        loss = nn.functional.binary_cross_entropy_with_logits(model(films.cuda()), findings.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(films), loss)
