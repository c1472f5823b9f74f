"""Trains a next-sample model of piano recordings."""

import itertools

import pace
import torch
from torch import nn

KERNEL_MS = 3

torch.manual_seed(0)
SAVE_EVERY = 10


class Voice(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("timbres", torch.randn(600_000, 64))
        self.body = nn.Sequential(nn.Linear(128, 32), nn.Tanh(), nn.Linear(32, 256))

    def forward(self, past, piece):
        return self.body(torch.cat([past, self.timbres[piece]], 1))


audio = torch.randint(256, (8192, 65))
model = Voice().cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for step in itertools.count(1):
    pieces = torch.randint(8192, (32,))
    clip = audio[pieces].cuda()
    loss = nn.functional.cross_entropy(model(clip[:, :64] / 256, pieces.cuda()), clip[:, 64])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    loss.item()
    if step % SAVE_EVERY == 0:
        torch.save(
            {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step}, pace.DATA / "piano.pt"
        )
    pace.step(32, loss)
