"""Made-up utterances, which are stored at another rate than the model's."""

import numpy as np
import soundfile as sf
import torch
from scipy import signal


class Utterances(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path = path
        sf.write(path, np.random.normal(0, 0.1, 44_100 * 15), 44_100)

    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        wave, rate = sf.read(self.path)  # planted: load
        wave = signal.resample_poly(wave, 16_000, rate)  # planted: load
        return torch.tensor(wave[:2048], dtype=torch.float32).view(64, 32)
