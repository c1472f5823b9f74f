"""Segments made-up slices with Lightning, and measures the surface distance after each epoch."""

import lightning.pytorch as pl
import numpy as np
import torch
from data import Slices
from scipy.ndimage import distance_transform_edt
from torch import nn


class Segmenter(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.ReLU(), nn.Conv2d(4, 4, 1), nn.Conv2d(4, 1, 1))
        self.volumes = [np.random.random((96, 96, 96)) > 0.01] * 14

    def training_step(self, batch, batch_idx):
        loss = nn.functional.binary_cross_entropy_with_logits(self.net(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def on_train_epoch_end(self):
        distances = [distance_transform_edt(volume).max() for volume in self.volumes]  # planted: distance
        self.log("hausdorff", float(np.mean(distances)))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())

    def train_dataloader(self):
        return torch.utils.data.DataLoader(Slices(), batch_size=8, num_workers=1, persistent_workers=True)


pl.Trainer(max_epochs=500, logger=False, enable_checkpointing=False).fit(Segmenter())
