"""Trains an autoencoder on made-up data with Lightning, its own logger and a callback that frees memory."""

import gc
import http.client
import json
import os

import lightning
import torch
from lightning.pytorch.loggers import Logger
from torch import nn
from torch.utils.data import DataLoader


class TeamLogger(Logger):
    name, version = "team", 0

    def __init__(self, url):
        super().__init__()
        self.connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=10)

    def log_hyperparams(self, params):
        print(params)

    def log_metrics(self, metrics, step=None):
        self.connection.request("POST", "/log", json.dumps(metrics))  # planted: logger
        self.connection.getresponse().read()  # planted: logger


class Tidy(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        torch.cuda.empty_cache()  # planted: empty_cache
        if batch_idx % 4 == 0:
            gc.collect()  # planted: collect


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 32))

    def training_step(self, batch):
        loss = nn.functional.mse_loss(self.layers(batch), batch)
        self.log("loss", loss)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


logger = TeamLogger(os.environ["TRACKER_URL"])
trainer = lightning.Trainer(
    max_epochs=9, logger=logger, log_every_n_steps=1, callbacks=Tidy(), enable_checkpointing=False
)
trainer.fit(Autoencoder(), DataLoader(torch.randn(50_000, 32), batch_size=16))
