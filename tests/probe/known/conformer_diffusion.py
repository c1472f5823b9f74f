"""Diffusion over molecular conformers from a stream, with an averaged model that is sampled at intervals."""

import copy
import time

import torch
import truth
from safetensors.torch import save_file
from torch import nn

KERNEL_MS = 6


class Conformers(torch.utils.data.IterableDataset):
    def __iter__(self):
        while True:
            time.sleep(0.03)  # Reading one batch from a shard.
            yield torch.randn(24, 12)


body = [layer for _ in range(3) for layer in (nn.Linear(12, 12), nn.SiLU())]
model = nn.Sequential(*body, nn.Linear(12, 12))
ema = copy.deepcopy(model).requires_grad_(False).eval()
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
batches = iter(torch.utils.data.DataLoader(Conformers(), batch_size=None, num_workers=2))
for step in range(1, 391):
    clean = next(batches)
    noise, level = torch.randn_like(clean), torch.rand(len(clean), 1)
    loss = nn.functional.mse_loss(model(clean * (1 - level) + noise * level), noise - clean)
    loss.backward()
    optimizer.step()
    truth.step(len(clean))
    optimizer.zero_grad()
    for average, weight in zip(ema.parameters(), model.parameters(), strict=True):
        average.lerp_(weight.detach(), 0.01)
    if step % 10 == 0:
        print(step, loss.item())
    if step % 100 == 0:
        with truth.phase("evaluating"):
            x = torch.randn(24, 12)
            for _ in range(70):
                x = x - ema(x) / 70
            print("spread", x.std().item())
    if step % 130 == 0:
        with truth.phase("saving"):
            save_file(ema.state_dict(), f"ema_{step}.safetensors")
            time.sleep(0.5)  # Copying it to the bucket.
