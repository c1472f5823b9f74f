"""A conditional GAN that colourizes grey patches, after pix2pix."""

import lightning
import torch
import truth
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 2.5
BATCH, L1_WEIGHT = 8, 100


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[-1].register_step_post_hook(lambda *_: truth.step(BATCH))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)


class Colourizer(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.automatic_optimization = False
        self.generator = nn.Sequential(
            nn.Conv2d(1, 4, 4, 2, 1),
            nn.Flatten(),
            nn.Linear(64, 32),
            nn.ReLU(),
            nn.Linear(32, 64),
            nn.Unflatten(1, (4, 4, 4)),
            nn.ConvTranspose2d(4, 3, 4, 2, 1),
            nn.Tanh(),
        )
        self.discriminator = nn.Sequential(nn.Conv2d(4, 4, 4, 2, 1), nn.LeakyReLU(0.2), nn.Flatten(), nn.Linear(64, 1))

    def adversarial(self, grey, colour, label):
        logits = self.discriminator(torch.cat([grey, colour], 1))
        return functional.binary_cross_entropy_with_logits(logits, torch.full_like(logits, label))

    def training_step(self, batch, _):
        grey, real = batch
        opt_d, opt_g = self.optimizers()
        fake = self.generator(grey)

        loss_d = (self.adversarial(grey, real, 1) + self.adversarial(grey, fake.detach(), 0)) / 2
        opt_d.zero_grad()
        self.manual_backward(loss_d)
        opt_d.step()

        loss_g = self.adversarial(grey, fake, 1) + L1_WEIGHT * functional.l1_loss(fake, real)
        opt_g.zero_grad()
        self.manual_backward(loss_g)
        opt_g.step()
        self.log_dict({"loss_d": loss_d, "loss_g": loss_g}, prog_bar=True)

    def validation_step(self, batch, _):
        self.log("val_l1", functional.l1_loss(self.generator(batch[0]), batch[1]))

    def configure_optimizers(self):
        return [torch.optim.Adam(net.parameters(), 2e-4, (0.5, 0.999)) for net in (self.discriminator, self.generator)]


def patches(count, shuffle=False):
    colour = functional.interpolate(torch.rand(count, 3, 2, 2) * 2 - 1, size=8, mode="bilinear")
    return DataLoader(TensorDataset(colour.mean(1, keepdim=True), colour), BATCH, shuffle=shuffle)


checkpoints = ModelCheckpoint(every_n_epochs=2, save_top_k=-1)
trainer = Trainer(max_epochs=6, check_val_every_n_epoch=2, callbacks=[Stopwatch(), checkpoints])
trainer.fit(Colourizer(), patches(440, shuffle=True), patches(320))
