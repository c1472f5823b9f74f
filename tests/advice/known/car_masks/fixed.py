"""Trains a segmenter that cuts cars out of studio photos."""

import numpy as np
import pace
import torch
from PIL import Image
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 4

torch.manual_seed(0)
PHOTOS, MASKS = pace.DATA / "car_photos", pace.DATA / "car_masks"
if not PHOTOS.exists():
    PHOTOS.mkdir()
    MASKS.mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (3000, 16, 16), dtype=np.uint8)):
        Image.fromarray(pixels).save(PHOTOS / f"car{number}.png")
        Image.fromarray(pixels > 128).save(MASKS / f"car{number}_mask.png")


class Cars(Dataset):
    def __init__(self):
        self.names = sorted(path.stem for path in PHOTOS.iterdir())
        self.files = {path.stem: path for folder in (PHOTOS, MASKS) for path in folder.iterdir()}

    def __len__(self):
        return len(self.names)

    def __getitem__(self, index):
        name = self.names[index]
        photo, mask = self.files[name], self.files[f"{name}_mask"]
        return np.asarray(Image.open(photo), np.float32).ravel() / 255, np.asarray(Image.open(mask), np.float32).ravel()


loader = DataLoader(Cars(), batch_size=16, shuffle=True, num_workers=2)
model = nn.Sequential(nn.Linear(256, 32), nn.ReLU(), nn.Linear(32, 256)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for photos, masks in loader:
        loss = nn.functional.binary_cross_entropy_with_logits(model(photos.cuda()), masks.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(masks), loss)
