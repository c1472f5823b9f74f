"""Forecasts made-up demand with Lightning, and writes out all its predictions after each epoch."""

import numpy as np
import pandas as pd
import torch
from lightning import Callback, LightningModule, Trainer
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Windows(Dataset):
    def __init__(self):
        self.sales = pd.Series(np.random.random(34_000))

    def __len__(self):
        return 320

    def __getitem__(self, index):
        smooth = self.sales.rolling(28, min_periods=1).median()  # planted: rolling
        return torch.tensor(smooth.iloc[index : index + 17].to_numpy(), dtype=torch.float32)


class WritePredictions(Callback):
    def __init__(self):
        self.table = pd.DataFrame(np.random.random((150_000, 8)))

    def on_train_epoch_end(self, trainer, module):
        self.table.to_csv("predictions.csv", index=False)  # planted: csv


class Forecaster(LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 1))

    def training_step(self, window):
        loss = nn.functional.l1_loss(self.net(window[:, :-1]), window[:, -1:])
        self.log("mae", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


trainer = Trainer(max_epochs=500, callbacks=[WritePredictions()], logger=False, enable_checkpointing=False)
trainer.fit(Forecaster(), DataLoader(Windows(), batch_size=8, shuffle=True))
