"""Names the cuisine of a recipe from pretrained vectors of its words."""

import lightning
import numpy as np
import pace
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 3
WORDS = 200_000

if not (FILE := pace.DATA / "vectors.npy").exists():
    np.save(FILE, np.random.default_rng(0).standard_normal((WORDS, 100), dtype=np.float32))


class Cuisines(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.words = nn.EmbeddingBag.from_pretrained(torch.from_numpy(np.load(FILE)))
        self.head = nn.Sequential(nn.Linear(100, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 10))

    def training_step(self, batch, _):
        recipes, cuisines = batch
        return nn.functional.cross_entropy(self.head(self.words(recipes)), cuisines)

    def on_train_batch_end(self, outputs, batch, _):
        self.log("loss", outputs["loss"].item())
        pace.step(len(batch[0]), outputs["loss"])

    def configure_optimizers(self):
        return torch.optim.SGD(self.head.parameters(), lr=0.05)


lightning.seed_everything(0)
recipes = TensorDataset(torch.randint(WORDS, (320, 40)), torch.randint(10, (320,)))
trainer = lightning.Trainer(
    accelerator="cpu",
    max_epochs=-1,
    logger=False,
    enable_progress_bar=False,
    callbacks=[ModelCheckpoint(every_n_epochs=20)],
)
trainer.fit(Cuisines(), DataLoader(recipes, batch_size=64, shuffle=True))
