"""Trains an encoder, and watches its embeddings for collapse."""

import lightning
import numpy as np
import torch
from torch import nn


class EffectiveRank(lightning.Callback):
    def __init__(self):
        self.bank = np.random.randn(1200, 384)

    def on_train_batch_end(self, trainer, pl_module, outputs, batch, batch_idx):
        fresh = outputs["embeddings"].cpu().numpy()
        self.bank = np.concatenate([self.bank[len(fresh) :], fresh])
        spectrum = np.linalg.svd(self.bank, compute_uv=False)  # planted
        shares = spectrum / spectrum.sum()
        pl_module.log("rank", float(np.exp(-(shares * np.log(shares + 1e-12)).sum())))


class Encoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 384))

    def training_step(self, batch, batch_idx):
        views = self.net(torch.cat([batch, batch + 0.1 * torch.randn_like(batch)]))
        first, second = views.chunk(2)
        return {"loss": -nn.functional.cosine_similarity(first, second).mean(), "embeddings": first.detach()}

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


if __name__ == "__main__":
    trainer = lightning.Trainer(callbacks=[EffectiveRank()], max_steps=50_000, enable_checkpointing=False)
    trainer.fit(Encoder(), torch.utils.data.DataLoader(torch.randn(80_000, 16), batch_size=16))
