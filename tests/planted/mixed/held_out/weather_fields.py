"""Trains on made-up weather fields in a compressed HDF5 file, and keeps safe checkpoints."""

import os

import h5py
import numpy as np
import torch
from torch import nn


def save_checkpoint(state, path):
    with open(f"{path}.tmp", "wb") as file:  # planted: save
        torch.save(state, file)
        file.flush()
        os.fsync(file.fileno())
    os.replace(f"{path}.tmp", path)  # planted: save


def batches(path, steps):
    with h5py.File(path, rdcc_nbytes=0) as archive:
        for step in range(steps):
            field = archive["temperature"][step % 2]  # planted: read
            yield torch.from_numpy(field[:32, :32].copy())


with h5py.File("fields.h5", "w") as archive:
    fields = np.random.random((2, 1500, 1500)).round(2).astype("f4")
    archive.create_dataset("temperature", data=fields, chunks=(1, 500, 500), compression="gzip", compression_opts=1)
model = nn.Sequential(nn.Linear(32, 64), nn.SiLU(), nn.Linear(64, 64), nn.SiLU(), nn.Linear(64, 32)).to("cuda")
optimizer = torch.optim.AdamW(model.parameters())
climatology = torch.randn(60_000_000)
for epoch in range(1000):
    for field in batches("fields.h5", 45):
        field = field.to("cuda")
        loss = nn.functional.l1_loss(model(field), field.roll(1, 0))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        print(epoch, loss.item())
    for name in ("last", "best", "ema", "resume"):
        save_checkpoint({"model": model.state_dict(), "climatology": climatology}, f"{name}.pt")
