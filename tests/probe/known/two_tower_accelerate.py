"""A two-tower retriever on Accelerate with accumulation, which posts every step's loss to a slow tracker."""

import json
import time

import torch
import truth
from accelerate import Accelerator
from torch import nn

KERNEL_MS = 4
LOG_EVERY, EPOCHS = (25, 6) if truth.REPAIRED else (1, 4)


def post_metrics(metrics):
    time.sleep(0.055)  # A blocking request to the tracking server.
    print(json.dumps(metrics))


class Towers(nn.Module):
    def __init__(self):
        super().__init__()
        self.user, self.product = (nn.Sequential(nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 8)) for _ in range(2))

    def forward(self, users, products):
        return nn.functional.cross_entropy(self.user(users) @ self.product(products).T, torch.arange(len(users)))


def pairs(count):
    return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(*torch.randn(2, count, 16)), batch_size=16)


accelerator, model, step = Accelerator(gradient_accumulation_steps=2), Towers(), 0
optimizer = torch.optim.AdamW(model.parameters())
model, optimizer, train, valid = accelerator.prepare(model, optimizer, pairs(1600), pairs(480))
for epoch in range(EPOCHS):
    model.train()
    for users, products in train:
        with accelerator.accumulate(model):
            loss = model(users, products)
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
        if accelerator.sync_gradients:
            truth.step(32)
            step += 1
            value = loss.item()
            if step % LOG_EVERY == 0:
                post_metrics({"step": step, "loss": value})
    with truth.phase("evaluating"), torch.no_grad():
        model.eval()
        print(epoch, torch.stack([model(*batch) for batch in valid]).mean().item())
    with truth.phase("saving"):
        accelerator.save_state(f"epoch_{epoch}")
