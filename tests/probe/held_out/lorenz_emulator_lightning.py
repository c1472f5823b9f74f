"""Emulates the Lorenz-96 system. Trains on two-step rollouts and validates on longer ones."""

import lightning
import torch
import truth
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader

KERNEL_MS = 3.5
SITES, BATCH, ACCUMULATE = 20, 8, 3


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[-1].register_step_post_hook(lambda *_: truth.step(BATCH * ACCUMULATE))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)


def simulate(count, length, spin_up=100, dt=0.005):
    x, states = 8 + torch.randn(count, SITES), []
    for _ in range(spin_up + length):
        x = x + dt * ((x.roll(-1, 1) - x.roll(2, 1)) * x.roll(1, 1) - x + 8)
        states.append(x / 8)
    return torch.stack(states[spin_up:], 1)


class Emulator(lightning.LightningModule):
    def __init__(self, width=32):
        super().__init__()
        self.net = nn.Sequential(
            nn.Linear(5, width), nn.GELU(), nn.Linear(width, width), nn.GELU(), nn.Linear(width, 1)
        )

    def forward(self, x):
        stencil = torch.stack([x.roll(shift, 1) for shift in range(-2, 3)], -1)
        return x + 0.1 * self.net(stencil).squeeze(-1)

    def rollout_error(self, trajectory):
        x, errors = trajectory[:, 0], []
        for target in trajectory[:, 1:].unbind(1):
            x = self(x)
            errors.append(functional.mse_loss(x, target))
        return torch.stack(errors)

    def training_step(self, batch, _):
        loss = self.rollout_error(batch).mean()
        self.log("train_mse", loss)
        return loss

    def validation_step(self, batch, _):
        rmse = self.rollout_error(batch).sqrt()
        self.log_dict({"val_rmse_first": rmse[0], "val_rmse_last": rmse[-1]})

    def configure_optimizers(self):
        optimizer = torch.optim.RAdam(self.parameters(), lr=2e-3)
        return {"optimizer": optimizer, "lr_scheduler": torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)}


trainer = Trainer(
    max_steps=140,
    accumulate_grad_batches=ACCUMULATE,
    val_check_interval=0.5,
    limit_val_batches=4,
    enable_progress_bar=False,
    callbacks=[Stopwatch(), ModelCheckpoint(every_n_train_steps=40)],
)
trainer.fit(Emulator(), DataLoader(simulate(1680, 3), BATCH, shuffle=True), DataLoader(simulate(64, 16), BATCH))
