"""A VAE for single-cell counts on Lightning, validated every second epoch, which keeps its two best checkpoints."""

import lightning
import torch
import truth
from torch import nn
from torch.utils.data import DataLoader

KERNEL_MS = 6


class Vae(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.encode, self.decode = (
            nn.Sequential(nn.Linear(a, 16), nn.ReLU(), nn.Linear(16, b)) for a, b in ((20, 8), (4, 20))
        )

    def training_step(self, counts, _):
        mean, log_var = self.encode(counts.log1p()).chunk(2, -1)
        rate = self.decode(mean + torch.randn_like(mean) * (log_var / 2).exp())
        loss = nn.functional.poisson_nll_loss(rate, counts) + (mean**2 + log_var.exp() - log_var).mean() / 2
        self.log("loss", loss, prog_bar=True)
        return loss

    def validation_step(self, counts, index):
        self.log("val_elbo", self.training_step(counts, index), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[0].register_step_post_hook(lambda *_: truth.step(32))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)


best = lightning.pytorch.callbacks.ModelCheckpoint(monitor="val_elbo", save_top_k=2, save_last=True)
train, valid = (DataLoader(torch.poisson(torch.ones(count, 20)), batch_size=32) for count in (1760, 800))
Trainer(max_epochs=8, check_val_every_n_epoch=2, gradient_clip_val=1, callbacks=[Stopwatch(), best]).fit(
    Vae(), train, valid
)
