"""Plain epochs with workers, a validation and a checkpoint. Each sample is slow to load, and memory grows."""

import time

import torch
import truth
from torch import nn

KERNEL_MS = 4


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 330

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.randn(16)


model, kept = nn.Sequential(*(nn.Linear(16, 16) for _ in range(3))), []
optimizer = torch.optim.Adam(model.parameters())
training, validation = (
    torch.utils.data.DataLoader(Samples(), 8, num_workers=n) for n in (4 if truth.REPAIRED else 1, 4)
)
for _ in range(8):
    model.train()
    for batch in training:
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        truth.step(len(batch))
        loss.item()
        kept.append(torch.ones(200_000))
    with truth.phase("evaluating"):
        model.eval()
        for batch in validation:
            with torch.no_grad():
                model(batch).sum().item()
    with truth.phase("saving"):
        torch.save(kept, "state.pt")
