"""The scans and their augmentation."""

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view


class MedianBlur:
    def __init__(self, size):
        self.size = size

    def __call__(self, image):
        windows = sliding_window_view(np.pad(image, self.size // 2), (self.size, self.size))
        return np.median(windows, axis=(-2, -1))  # planted


class Scans(torch.utils.data.Dataset):
    def __init__(self):
        self.transforms = [np.fliplr, MedianBlur(7)]

    def __len__(self):
        return 50_000

    def __getitem__(self, index):
        image = np.random.default_rng(index).random((96, 96), dtype=np.float32)
        for transform in self.transforms:
            image = transform(image)
        return torch.from_numpy(image[None, ::6, ::6].copy()), index % 10
