"""Trains a forecaster of electric load."""

import lightning.pytorch as pl
import torch
from datamodule import LoadData
from torch import nn


class Forecaster(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(48, 32), nn.ReLU(), nn.Linear(32, 12))

    def training_step(self, batch, _):
        past, future = batch
        loss = nn.functional.l1_loss(self.net(past), future)
        self.log("mae", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), lr=1e-3)


if __name__ == "__main__":
    pl.Trainer(max_epochs=10, enable_checkpointing=False).fit(Forecaster(), datamodule=LoadData())
