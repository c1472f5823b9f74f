"""Trains an autoencoder, with a pause that once kept a workstation quiet."""

import time

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Autoencoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encoder, self.decoder = nn.Linear(32, 8), nn.Linear(8, 32)

    def training_step(self, batch, batch_idx):
        (inputs,) = batch
        loss = nn.functional.mse_loss(self.decoder(self.encoder(inputs).relu()), inputs)
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class CoolDown(lightning.Callback):
    def __init__(self, seconds):
        self.seconds = seconds

    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        torch.cuda.synchronize()
        time.sleep(self.seconds)  # planted


trainer = lightning.Trainer(max_epochs=100, callbacks=[CoolDown(0.05)], logger=False, enable_checkpointing=False)
trainer.fit(Autoencoder(), DataLoader(TensorDataset(torch.randn(50_000, 32)), batch_size=16))
