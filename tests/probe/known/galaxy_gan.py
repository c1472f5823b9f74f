"""A GAN on galaxy stamps, which draws a sheet of samples and saves both networks now and then."""

import torch
import truth
from PIL import Image
from torch import nn

KERNEL_MS = 3


def mlp(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, 32), nn.LeakyReLU(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, outputs))


net_g, net_d = mlp(8, 64), mlp(64, 1)
opt_g, opt_d = (torch.optim.Adam(net.parameters(), 2e-4, betas=(0.5, 0.999)) for net in (net_g, net_d))
stamps = torch.utils.data.TensorDataset(torch.rand(1000, 64))
loader = torch.utils.data.DataLoader(stamps, batch_size=16, shuffle=True)
fixed_noise, softplus = torch.randn(64, 8), nn.functional.softplus
for epoch in range(5):
    for i, (real,) in enumerate(loader):
        fake = net_g(torch.randn(len(real), 8))
        net_d.zero_grad()
        softplus(-net_d(real)).mean().backward()
        err_d = softplus(net_d(fake.detach())).mean()
        err_d.backward()
        opt_d.step()
        net_g.zero_grad()
        err_g = softplus(-net_d(fake)).mean()
        err_g.backward()
        opt_g.step()
        truth.step(len(real))
        line = f"[{epoch}][{i}] D {err_d.item():.3f} G {err_g.item():.3f}"
        if i % 20 == 0:
            print(line)
    with truth.phase("evaluating"), torch.no_grad():
        sheet = net_g(fixed_noise).clamp(0, 1).mul(255).byte().cpu().numpy()
        Image.fromarray(sheet).save(f"samples_{epoch}.png")
    with truth.phase("saving"):
        torch.save(net_g.state_dict(), f"g_{epoch}.pth")
        torch.save(net_d.state_dict(), f"d_{epoch}.pth")
