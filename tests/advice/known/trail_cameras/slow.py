"""Trains a classifier of animals in trail camera photos."""

import cv2
import numpy as np
import pace
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
if not (FOLDER := pace.DATA / "trail").exists():
    FOLDER.mkdir()
    rng = np.random.default_rng(0)
    for number in range(48):
        scene = cv2.resize(rng.integers(0, 256, (18, 32, 3), dtype=np.uint8), (1920, 1080))
        cv2.imwrite(str(FOLDER / f"{number}.jpg"), scene, [cv2.IMWRITE_JPEG_QUALITY, 80])


class Photos(Dataset):
    def __len__(self):
        return 4800

    def __getitem__(self, index):
        photo = cv2.imread(str(FOLDER / f"{index % 48}.jpg"))
        return cv2.resize(photo, (224, 224))[::28, ::28].ravel() / np.float32(255), index % 6


loader = DataLoader(Photos(), batch_size=12, shuffle=True, num_workers=1)
model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 6)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for photos, animals in loader:
        loss = nn.functional.cross_entropy(model(photos.cuda()), animals.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(animals), loss)
