"""Enlarges a collection of wallpapers with a small network."""

from pathlib import Path

import numpy as np
import pace
import torch
from PIL import Image
from torch import nn

KERNEL_MS = 10
SIDE, SCALE = 80, 4

if not (FILE := pace.DATA / "wallpapers.npy").exists():
    sketches = np.random.default_rng(0).integers(0, 256, (64, 5, 5, 3), dtype=np.uint8)
    np.save(FILE, [Image.fromarray(each).resize((SIDE, SIDE), Image.Resampling.BICUBIC) for each in sketches])


class Upscaler(nn.Module):
    def __init__(self):
        super().__init__()
        self.detail = nn.Sequential(
            nn.Conv2d(3, 4, 3, padding=1),
            nn.ReLU(),
            nn.Conv2d(4, 4, 1),
            nn.ReLU(),
            nn.Conv2d(4, 3 * SCALE**2, 1),
            nn.PixelShuffle(SCALE),
        )

    def forward(self, small):
        return nn.functional.interpolate(small, scale_factor=SCALE, mode="bilinear") + 0.002 * self.detail(small)


torch.manual_seed(0)
wallpapers = torch.from_numpy(np.load(FILE)).permute(0, 3, 1, 2)
model = Upscaler().cuda().eval()
(folder := Path("enlarged")).mkdir(exist_ok=True)
with torch.no_grad():
    while True:
        for number, small in enumerate(wallpapers):
            large = model(small[None].cuda() / 255).clamp(0, 1)
            pixels = (large[0] * 255).byte().permute(1, 2, 0).contiguous().cpu().numpy()
            Image.fromarray(pixels).save(folder / f"{number}.png", compress_level=9)
            pace.step(1, large.mean())
