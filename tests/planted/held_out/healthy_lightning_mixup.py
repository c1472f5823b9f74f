"""Trains with mixup, which is done on the host while the GPU finishes the last step."""

import lightning
import numpy as np
import torch
from torch import nn


class Mixup(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 32))

    def on_before_batch_transfer(self, batch, dataloader_idx):
        weights = np.random.beta(0.4, 0.4, size=(len(batch), 8000)).astype(np.float32)
        return torch.lerp(batch, batch.flip(0), torch.from_numpy(weights[:, :1]))

    def training_step(self, batch, batch_idx):
        return nn.functional.mse_loss(self.net(batch), batch)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters())


trainer = lightning.Trainer(max_epochs=10, gradient_clip_val=1.0, logger=False, enable_checkpointing=False)
trainer.fit(Mixup(), torch.utils.data.DataLoader(torch.randn(50_000, 32), batch_size=16))
