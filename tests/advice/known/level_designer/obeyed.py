"""Trains a generator of platform game levels."""

import itertools

import numpy as np
import pace
import torch
from PIL import Image
from torch import nn

KERNEL_MS = 4

torch.manual_seed(0)
ROWS, COLUMNS, TILES = 16, 48, 6
level = torch.randint(TILES, (ROWS * COLUMNS,))
SPRITES = np.random.default_rng(0).integers(0, 8, (TILES, 32, 32, 3), dtype=np.uint8) * 32


def draw(tiles):
    canvas = Image.new("RGB", (COLUMNS * 32, ROWS * 32))
    for place, tile in enumerate(tiles.tolist()):
        canvas.paste(Image.fromarray(SPRITES[tile]), (place % COLUMNS * 32, place // COLUMNS * 32))
    return canvas


model = nn.Sequential(nn.Linear(16, 32), nn.ReLU(), nn.Linear(32, TILES)).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
losses = {}
for step in itertools.count():
    made = model(torch.randn(ROWS * COLUMNS, 16).cuda())
    loss = nn.functional.cross_entropy(made, level.cuda())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses[step] = loss.item()
    if step % 200 == 0:
        draw(made.argmax(1).cpu()).save(pace.DATA / "level_made.png")
        draw(level).save(pace.DATA / "level_real.png")
    pace.step(1, loss)
