"""A surrogate for Burgers' equation that writes an HDF5 restart file to a shared disk every ten steps."""

import os
import time

import h5py
import torch
import truth
from torch import nn

KERNEL_MS = 6
RESTART_EVERY, STEPS = (150, 450) if truth.REPAIRED else (10, 270)


def write_restart(step):
    with h5py.File("restart.tmp", "w") as file:
        file.attrs["step"] = step
        for name, weight in net.state_dict().items():
            file[name] = weight.cpu().numpy()
            time.sleep(0.07)  # A round trip to the shared disk.
    os.replace("restart.tmp", "restart.h5")


body = [layer for _ in range(3) for layer in (nn.Conv1d(4, 4, 5, padding=2), nn.GELU())]
net = nn.Sequential(*body, nn.Conv1d(4, 4, 1))
optimizer = torch.optim.Adam(net.parameters())
schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, STEPS)
for step in range(1, STEPS + 1):
    u = torch.randn(10, 4, 32)
    loss = (net(u) - (u - 0.1 * u * (u - u.roll(1, -1)))).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    truth.step(len(u))
    schedule.step()
    if step % 5 == 0:
        print(step, loss.item())
    if step % RESTART_EVERY == 0:
        with truth.phase("saving"):
            write_restart(step)
