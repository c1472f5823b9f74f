"""Detects objects in made-up frames, and writes each frame with its boxes."""

import numpy as np
import torch
from PIL import Image, ImageDraw
from torch import nn


def suppress(centres, radius=1e-4):
    kept = []
    for centre in centres:  # planted: suppress
        if not any((centre - other).abs().sum() < radius for other in kept):
            kept.append(centre)
    return torch.stack(kept).tolist()


def write_frame(frame, centres, path):
    image = Image.fromarray(frame)
    ImageDraw.Draw(image).point([(abs(x) * 400, abs(y) * 400) for x, y in centres], fill="red")
    image.save(path)  # planted: encode


detector = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 1), nn.Conv2d(8, 2, 1)).cuda().eval()
frame = np.random.randint(256, size=(540, 720, 3), dtype=np.uint8)
with torch.no_grad():
    for number in range(100_000):
        pixels = torch.from_numpy(frame[:10, :8]).permute(2, 0, 1).cuda() / 255
        centres = detector(pixels).flatten(1).T.cpu()
        write_frame(frame, suppress(centres), f"frame{number % 10}.png")
