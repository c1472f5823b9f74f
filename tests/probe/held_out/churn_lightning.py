"""Customer churn from categorical embeddings and numeric columns."""

import time

import lightning
import torch
import truth
from lightning.pytorch.callbacks import EarlyStopping, ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset, random_split
from torchmetrics.classification import BinaryAUROC

KERNEL_MS = 5
BATCH, CARDINALITIES = 32, (12, 5, 30)


class Stopwatch(lightning.Callback):
    def on_train_start(self, trainer, _):
        trainer.optimizers[-1].register_step_post_hook(lambda *_: truth.step(BATCH))

    def on_validation_start(self, *_):
        truth.begin("evaluating")

    def on_validation_end(self, *_):
        truth.end()

    on_test_start, on_test_end = on_validation_start, on_validation_end


class Trainer(lightning.Trainer):
    def save_checkpoint(self, *args, **kwargs):
        with truth.phase("saving"):
            super().save_checkpoint(*args, **kwargs)


class DashboardLogger(CSVLogger):
    def log_metrics(self, metrics, step=None):
        super().log_metrics(metrics, step)
        time.sleep(0.025)  # round trip to the team dashboard


class Customers(lightning.LightningDataModule):
    def __init__(self, rows=3200):
        super().__init__()
        categories = torch.stack([torch.randint(n, (rows,)) for n in CARDINALITIES], 1)
        numbers = torch.randn(rows, 6)
        churned = torch.bernoulli((2 * numbers[:, 0] - numbers[:, 1] - 1).sigmoid())
        self.train, self.val, self.test = random_split(TensorDataset(categories, numbers, churned), [0.7, 0.2, 0.1])

    def train_dataloader(self):
        return DataLoader(self.train, BATCH, shuffle=True, drop_last=True)

    def val_dataloader(self):
        return DataLoader(self.val, BATCH)

    def test_dataloader(self):
        return DataLoader(self.test, BATCH)


class Churn(lightning.LightningModule):
    def __init__(self, lr=1e-3):
        super().__init__()
        self.save_hyperparameters()
        self.embeddings = nn.ModuleList(nn.Embedding(n, 4) for n in CARDINALITIES)
        self.mlp = nn.Sequential(
            nn.Linear(18, 32), nn.BatchNorm1d(32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 1)
        )
        self.auc = BinaryAUROC()

    def forward(self, categories, numbers):
        embedded = [embed(categories[:, i]) for i, embed in enumerate(self.embeddings)]
        return self.mlp(torch.cat([*embedded, numbers], 1)).squeeze(1)

    def training_step(self, batch, _):
        loss = functional.binary_cross_entropy_with_logits(self(*batch[:2]), batch[2])
        self.log("train_loss", loss)
        return loss

    def score(self, batch, stage):
        self.auc.update(self(*batch[:2]).sigmoid(), batch[2].long())
        self.log(f"{stage}_auc", self.auc, prog_bar=True)

    def validation_step(self, batch, _):
        self.score(batch, "val")

    def test_step(self, batch, batch_idx):
        self.score(batch, "test")

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), self.hparams.lr)


lightning.seed_everything(42)
data, model = Customers(), Churn()
trainer = Trainer(
    max_epochs=5,
    logger=DashboardLogger("logs"),
    log_every_n_steps=50 if truth.REPAIRED else 1,
    callbacks=[
        Stopwatch(),
        EarlyStopping("val_auc", mode="max", patience=3),
        ModelCheckpoint(monitor="val_auc", mode="max"),
    ],
)
trainer.fit(model, data)
trainer.test(model, data, ckpt_path="best")
