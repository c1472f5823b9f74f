"""Trains a classifier, with a logger for the team's own dashboard."""

import json
import os
from urllib import request

import lightning
import torch
from lightning.pytorch.loggers import Logger
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class DashboardLogger(Logger):
    name, version = "dashboard", 0

    def log_hyperparams(self, params):
        pass

    def log_metrics(self, metrics, step=None):
        for key, value in metrics.items():
            self._send({"key": key, "value": value, "step": step})

    def _send(self, point):
        request.urlopen(  # planted
            os.environ["TRACKER_URL"] + "/api/points",
            data=json.dumps(point).encode(),
            timeout=5,
        ).close()


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(20, 32), nn.ReLU(), nn.Linear(32, 4))

    def training_step(self, batch, batch_idx):
        logits = self.net(batch[0])
        loss = nn.functional.cross_entropy(logits, batch[1])
        self.log_dict({"loss": loss, "accuracy": (logits.argmax(1) == batch[1]).float().mean()})
        return loss

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


loader = DataLoader(TensorDataset(torch.randn(60_000, 20), torch.randint(4, (60_000,))), batch_size=16)
trainer = lightning.Trainer(logger=DashboardLogger(), log_every_n_steps=3, max_epochs=20, enable_checkpointing=False)
trainer.fit(Classifier(), loader)
