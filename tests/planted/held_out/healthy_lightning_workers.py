"""Trains on signals that a spawned worker filters. It is often busy, but it keeps up."""

import lightning
import numpy as np
import torch
from torch import nn


class Signals(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        signal = np.random.default_rng(index).normal(size=65_536)
        return np.abs(np.fft.rfft(signal))[:32].astype(np.float32) / 256, index % 3


class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 3))

    def training_step(self, batch, batch_idx):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    loader = torch.utils.data.DataLoader(Signals(), 24, num_workers=1, multiprocessing_context="spawn")
    lightning.Trainer(max_epochs=3, enable_checkpointing=False).fit(Model(), loader)
