"""Trains a two-tower retrieval model."""

import lightning
import numpy as np
import torch
from metrics import recall_at
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class TwoTowers(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.query, self.document = nn.Linear(24, 8), nn.Linear(24, 8)
        self.catalogue = np.random.default_rng(0).normal(size=(40_000, 8)).astype(np.float32)

    def training_step(self, batch, batch_idx):
        queries, documents = self.query(batch[0]), self.document(batch[1])
        loss = nn.functional.cross_entropy(queries @ documents.T, torch.arange(len(queries)))
        on_host = queries.detach().cpu().numpy()
        self.log("recall", recall_at(10, on_host, self.catalogue, batch[2].cpu().numpy()))
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


if __name__ == "__main__":
    pairs = TensorDataset(torch.randn(40_000, 24), torch.randn(40_000, 24), torch.arange(40_000))
    trainer = lightning.Trainer(max_epochs=50, enable_progress_bar=False, enable_checkpointing=False)
    trainer.fit(TwoTowers(), DataLoader(pairs, batch_size=32, shuffle=True))
