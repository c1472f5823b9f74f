"""An arrhythmia classifier on Lightning that runs its whole validation set five times an epoch."""

import lightning
import torch
import torchmetrics
import truth
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 6


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Conv1d(2, 4, 5), nn.ReLU(), nn.Conv1d(4, 4, 5), nn.Flatten(), nn.Linear(96, 3))
        self.accuracy = torchmetrics.Accuracy("multiclass", num_classes=3)

    def training_step(self, batch, _):
        loss = nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, _):
        self.accuracy(self.net(batch[0]), batch[1])
        self.log("accuracy", self.accuracy, prog_bar=True)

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


def beats(count):
    return DataLoader(TensorDataset(torch.randn(count, 2, 32), torch.randint(3, (count,))), batch_size=16)


Trainer(
    max_epochs=5 if truth.REPAIRED else 3, val_check_interval=1.0 if truth.REPAIRED else 0.2, callbacks=[Stopwatch()]
).fit(Classifier(), beats(1600), beats(1056))
