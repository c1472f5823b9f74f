"""Fine-tunes a denoiser on a few pictures of a pet."""

import threading

import pace
import psutil
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

KERNEL_MS = 3

torch.manual_seed(0)


class Usage:
    def __enter__(self):
        self.process, self.peak, self.running = psutil.Process(), 0, True
        self.thread = threading.Thread(target=self.watch, daemon=True)
        self.thread.start()
        return self

    def watch(self):
        while self.running:
            self.peak = max(self.peak, self.process.memory_info().rss)

    def __exit__(self, *_):
        self.running = False
        self.thread.join()


class Pictures(Dataset):
    def __init__(self):
        self.pictures = torch.rand(20, 3, 64, 64)

    def __len__(self):
        return 2000

    def __getitem__(self, index):
        top, left = torch.randint(56, (2,)).tolist()
        picture = self.pictures[index % 20, :, top : top + 8, left : left + 8]
        return ((picture.flip(2) if index % 2 else picture) * 2 - 1).flatten()


loader = DataLoader(Pictures(), batch_size=128, shuffle=True)
model = nn.Sequential(nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, 192)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
while True:
    with Usage():
        for clean in loader:
            noise = torch.randn_like(clean).cuda()
            loss = nn.functional.mse_loss(model(clean.cuda() + noise), noise)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            loss.item()
            pace.step(len(clean), loss)
