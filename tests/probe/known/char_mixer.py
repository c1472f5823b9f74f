"""A character model in the nanoGPT manner, which estimates its loss on both splits far too often."""

import numpy as np
import torch
import truth
from torch import nn

KERNEL_MS = 4
eval_interval, max_iters = (120, 361) if truth.REPAIRED else (20, 241)
corpus = np.random.randint(65, size=20_000)
splits = {"train": corpus[:18_000], "val": corpus[18_000:]}
blocks = [layer for _ in range(3) for layer in (nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))]
model = nn.Sequential(nn.Embedding(65, 16), *blocks, nn.Linear(16, 65))
optimizer = torch.optim.AdamW(model.parameters(), lr=6e-4)


def batch_loss(split):
    data = splits[split]
    chunk = torch.from_numpy(np.stack([data[i : i + 9] for i in np.random.randint(len(data) - 9, size=12)]))
    return nn.functional.cross_entropy(model(chunk[:, :-1]).flatten(0, 1), chunk[:, 1:].flatten())


@torch.no_grad()
def estimate_loss():
    model.eval()
    losses = {split: np.mean([batch_loss(split).item() for _ in range(20)]) for split in splits}
    model.train()
    return losses


best = float("inf")
for it in range(max_iters):
    if it % eval_interval == 0:
        with truth.phase("evaluating"):
            losses = estimate_loss()
        if losses["val"] < best:
            best = losses["val"]
            with truth.phase("saving"):
                torch.save({"model": model.state_dict(), "iter": it}, "ckpt.pt")
    loss = batch_loss("train")
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    truth.step(12)
    optimizer.zero_grad(set_to_none=True)
    if it % 5 == 0:
        print(f"iter {it}: loss {loss.item():.4f}")
