"""A birdsong tagger on Lightning with accumulation, whose two workers cannot resample the clips fast enough."""

import time

import lightning
import torch
import truth
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 6


class Clips(torch.utils.data.Dataset):
    def __len__(self):
        return 480

    def __getitem__(self, index):
        time.sleep(0.025)  # Decoding and resampling an Ogg file.
        return torch.randn(1, 8, 8), index % 5


class Tagger(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv2d(1, 4, 3), nn.ReLU(), nn.Conv2d(4, 4, 3), nn.Flatten(), nn.Linear(64, 5))

    def training_step(self, batch, _):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, index):
        self.log("val_loss", self.training_step(batch, index), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[0].register_step_post_hook(lambda *_: truth.step(16))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)


workers, epochs = (5, 10) if truth.REPAIRED else (2, 6)
train, valid = (
    DataLoader(part, 8, num_workers=workers, persistent_workers=True)
    for part in torch.utils.data.random_split(Clips(), [416, 64])
)
Trainer(max_epochs=epochs, accumulate_grad_batches=2, log_every_n_steps=5, callbacks=[Stopwatch()]).fit(
    Tagger(), train, valid
)
