"""Trains a bird call classifier on clips from several recorders."""

import numpy as np
import pace
import torch
from scipy import signal
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3

torch.manual_seed(0)
RATES = (22050, 44100, 11025)


class Resampler:
    def __init__(self, rate):
        common = np.gcd(rate, 16000)
        self.up, self.down = 16000 // common, rate // common
        widest = max(self.up, self.down)
        self.taps = signal.firwin(48 * widest + 1, 0.95 / widest, window=("kaiser", 8.0)).astype(np.float32)

    def __call__(self, wave):
        return torch.from_numpy(signal.resample_poly(wave.numpy(), self.up, self.down, window=self.taps))


class Calls(Dataset):
    def __init__(self):
        self.clips = [torch.randn(RATES[index % 3] // 2) for index in range(600)]
        self.species = np.random.default_rng(0).integers(0, 20, 600)

    def __len__(self):
        return len(self.clips)

    def __getitem__(self, index):
        wave = Resampler(RATES[index % 3])(self.clips[index])
        return wave[:7936].view(62, 128).square().mean(1), self.species[index]


loader = DataLoader(Calls(), batch_size=24, shuffle=True)
model = nn.Sequential(nn.Linear(62, 32), nn.ReLU(), nn.Linear(32, 20)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    for energy, species in loader:
        loss = nn.functional.cross_entropy(model(energy.cuda()), species.cuda())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()
        pace.step(len(species), loss)
