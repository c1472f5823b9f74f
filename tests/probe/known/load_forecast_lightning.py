"""A forecaster of grid load on Lightning that checkpoints to a bucket every fifteen steps."""

import time

import lightning
import torch
import truth
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 8


class Forecaster(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(24, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 6))

    def training_step(self, window, _):
        loss = nn.functional.l1_loss(self.net(window[:, :24]), window[:, 24:])
        self.log("mae", loss.item())
        return loss

    def validation_step(self, window, _):
        self.log("val_mae", nn.functional.l1_loss(self.net(window[:, :24]), window[:, 24:]), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[0].register_step_post_hook(lambda *_: truth.step(20))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)
            time.sleep(0.6)  # Uploading it to the bucket.


saver = lightning.pytorch.callbacks.ModelCheckpoint(every_n_train_steps=200 if truth.REPAIRED else 15)
train, valid = (DataLoader(torch.randn(count, 30).cumsum(1), batch_size=20) for count in (2000, 400))
Trainer(max_epochs=4 if truth.REPAIRED else 3, enable_progress_bar=False, callbacks=[Stopwatch(), saver]).fit(
    Forecaster(), train, valid
)
