"""Made-up slices, and their augmentation."""

import numpy as np
import torch
from PIL import Image, ImageFilter


class Slices(torch.utils.data.Dataset):
    def __init__(self):
        self.image = Image.fromarray(np.random.randint(256, size=(650, 650), dtype=np.uint8))

    def __len__(self):
        return 320

    def __getitem__(self, index):
        image = self.image.rotate(index % 30, Image.BICUBIC).filter(ImageFilter.GaussianBlur(3))  # planted: augment
        pixels = torch.from_numpy(np.array(image)[None, ::32, ::32] / 255).float()
        return pixels, (pixels > 0.5).float()
