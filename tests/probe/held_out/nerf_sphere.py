"""Fits a tiny NeRF to views of a sphere."""

import torch
import truth
from torch import nn
from torch.nn import functional

KERNEL_MS = 3.8
N_ITERS, N_RAND, N_SAMPLES, CHUNK = 600, 64, 12, 64
I_PRINT, I_WEIGHTS = 50, 200
I_TESTSET = 200 if truth.REPAIRED else 25


def make_rays(count):
    origins = 3 * functional.normalize(torch.randn(count, 3), dim=-1)
    dirs = functional.normalize(0.7 * torch.randn(count, 3) - origins, dim=-1)
    hit = torch.linalg.cross(origins, dirs).norm(dim=-1, keepdim=True) < 1
    return origins, dirs, hit * (0.5 - 0.5 * dirs)


def posenc(x):
    return torch.cat([x] + [fn(2**i * x) for i in range(3) for fn in (torch.sin, torch.cos)], -1)


def render(origins, dirs):
    z = torch.linspace(1.5, 4.5, N_SAMPLES)
    raw = model(posenc(origins[:, None] + dirs[:, None] * z[:, None]))
    alpha = 1 - torch.exp(-functional.softplus(raw[..., 3]) * (z[1] - z[0]))
    transmittance = torch.cumprod(functional.pad(1 - alpha + 1e-10, (1, 0), value=1.0), -1)[:, :-1]
    return ((alpha * transmittance)[..., None] * raw[..., :3].sigmoid()).sum(1)


def psnr(mse):
    return -10 * torch.log10(mse).item()


model = nn.Sequential(nn.Linear(21, 32), nn.ReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 4))
optimizer = torch.optim.Adam(model.parameters(), lr=5e-3)
rays_o, rays_d, colours = make_rays(20_000)
test_o, test_d, test_colours = make_rays(2 * 32 * 32)

for i in range(1, N_ITERS + 1):
    select = torch.randint(len(rays_o), (N_RAND,))
    loss = functional.mse_loss(render(rays_o[select], rays_d[select]), colours[select])
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    truth.step(N_RAND)
    for group in optimizer.param_groups:
        group["lr"] = 5e-3 * 0.1 ** (i / N_ITERS)

    if i % I_WEIGHTS == 0:
        with truth.phase("saving"):
            torch.save({"step": i, "model": model.state_dict(), "optimizer": optimizer.state_dict()}, f"{i:06d}.tar")
    if i % I_TESTSET == 0:
        with truth.phase("evaluating"), torch.no_grad():
            rgb = torch.cat([render(o, d) for o, d in zip(test_o.split(CHUNK), test_d.split(CHUNK), strict=True)])
            print(f"[TEST] iter {i} PSNR {psnr(functional.mse_loss(rgb, test_colours)):.2f}")
    if i % I_PRINT == 0:
        print(f"[TRAIN] iter {i} loss {loss.item():.4f} PSNR {psnr(loss):.2f}")
