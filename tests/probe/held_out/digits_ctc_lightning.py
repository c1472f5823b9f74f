"""A small CTC model that transcribes spoken digit strings."""

import gc

import lightning
import torch
import truth
from lightning.pytorch.callbacks import LearningRateMonitor, ModelCheckpoint
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.text import CharErrorRate

KERNEL_MS = 7
BATCH, MELS = 16, 12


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


def text(tokens):
    return "".join(str(token - 1) for token in tokens.tolist() if token)


class Recognizer(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.subsample = nn.Conv1d(MELS, 16, 3, stride=2, padding=1)
        self.encoder = nn.Sequential(nn.Linear(16, 32), nn.SiLU(), nn.Dropout(0.1), nn.Linear(32, 16), nn.LayerNorm(16))
        self.head = nn.Linear(16, 11)
        self.cer = CharErrorRate()

    def forward(self, mels):
        return self.head(self.encoder(self.subsample(mels).transpose(1, 2))).log_softmax(-1)

    def training_step(self, batch, _):
        mels, digits = batch
        log_probs, count = self(mels).transpose(0, 1), len(mels)
        loss = functional.ctc_loss(
            log_probs, digits, [len(log_probs)] * count, [digits.shape[1]] * count, zero_infinity=True
        )
        self.log("train/loss", loss, on_epoch=True)
        return loss

    def on_train_batch_end(self, outputs, batch, batch_idx):
        if not truth.REPAIRED and batch_idx % 8 == 0:
            # Keeps memory from creeping up on long utterances.
            gc.collect()
            torch.cuda.empty_cache()

    def validation_step(self, batch, _):
        hypotheses = [text(path.unique_consecutive()) for path in self(batch[0]).argmax(-1)]
        self.cer.update(hypotheses, [text(digits) for digits in batch[1]])
        self.log("val_cer", self.cer, prog_bar=True)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters())
        schedule = torch.optim.lr_scheduler.OneCycleLR(
            optimizer, 5e-3, total_steps=self.trainer.estimated_stepping_batches
        )
        return [optimizer], [{"scheduler": schedule, "interval": "step"}]


def recordings(count, shuffle=False):
    digits = torch.randint(1, 11, (count, 4))
    mels = templates[digits].repeat_interleave(6, 1).transpose(1, 2)
    return DataLoader(TensorDataset(mels + 0.5 * torch.randn_like(mels), digits), BATCH, shuffle=shuffle)


templates = torch.randn(11, MELS)
callbacks = [Stopwatch(), LearningRateMonitor(), ModelCheckpoint(monitor="val_cer", save_top_k=2, save_last=True)]
trainer = Trainer(max_epochs=4, gradient_clip_val=5.0, log_every_n_steps=20, callbacks=callbacks)
trainer.fit(Recognizer(), recordings(896, shuffle=True), recordings(192))
