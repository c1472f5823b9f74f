"""Trains a keyword spotter on made-up FLAC recordings, and saves often."""

import random

import numpy as np
import soundfile
import torch
from torch import nn

RATE = 16_000
paths = [f"clip{number}.flac" for number in range(8)]
for path in paths:
    soundfile.write(path, np.random.default_rng().normal(0, 0.1, 30 * RATE), RATE)


def load_batch(size):
    clips = []
    for path in random.choices(paths, k=size):
        audio, _ = soundfile.read(path, dtype="float32")  # planted: decode
        clips.append(torch.from_numpy(audio[:256]))
    return torch.stack(clips), torch.randint(10, (size,))


model = nn.Sequential(nn.Linear(256, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10)).to("cuda")
model.register_buffer("codebook", torch.randn(400_000, 128))
optimizer = torch.optim.AdamW(model.parameters())
for step in range(1, 100_000):
    clips, labels = load_batch(8)
    loss = nn.functional.cross_entropy(model(clips.to("cuda")), labels.to("cuda"))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    print(step, loss.item())
    if step % 5 == 0:
        torch.save({"model": model.state_dict(), "step": step}, "last.pt")  # planted: save
