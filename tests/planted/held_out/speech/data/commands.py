"""Spoken commands, as if heard in a room."""

import numpy as np
from torch.utils.data import Dataset

RATE = 16_000


class Commands(Dataset):
    def __init__(self):
        self.room = np.exp(-np.linspace(0, 8, RATE // 4))

    def __len__(self):
        return 80_000

    def reverberate(self, wave):
        wet = np.convolve(wave, self.room, mode="same")  # planted
        return wet / np.abs(wet).max()

    def __getitem__(self, index):
        wave = self.reverberate(np.random.default_rng(index).normal(size=RATE))
        spectrum = np.abs(np.fft.rfft(wave.reshape(16, -1)))[:, :16]
        return np.log1p(spectrum).astype(np.float32), index % 12
