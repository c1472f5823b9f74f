"""Rectified flow on image latents, with samples drawn from the EMA weights."""

import copy

import torch
import truth
from accelerate import Accelerator
from accelerate.utils import set_seed
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader
from tqdm.auto import tqdm

KERNEL_MS = 3.3
MAX_STEPS, SAMPLE_EVERY, CHECKPOINT_EVERY, BATCH, ACCUMULATION = 320, 80, 100, 16, 2


class Velocity(nn.Module):
    def __init__(self):
        super().__init__()
        self.time, self.inp = nn.Linear(1, 48), nn.Linear(16, 48)
        self.net = nn.Sequential(nn.SiLU(), nn.Linear(48, 48), nn.SiLU(), nn.Linear(48, 16))

    def forward(self, x, t):
        return self.net(self.inp(x) + self.time(t))


def cycle(loader):
    while True:
        yield from loader


@torch.no_grad()
def sample(model, count=64, steps=40):
    x = torch.randn(count, 16, device=accelerator.device)
    for i in range(steps):
        x += model(x, x.new_full((count, 1), i / steps)) / steps
    return x


set_seed(0)
accelerator = Accelerator(gradient_accumulation_steps=ACCUMULATION)
latents = torch.randn(8, 16)[torch.randint(8, (2048,))] + 0.1 * torch.randn(2048, 16)
model = Velocity()
ema = copy.deepcopy(model).requires_grad_(False).eval().to(accelerator.device)
optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3, betas=(0.9, 0.99))
scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min(1, (step + 1) / 30))
model, optimizer, loader, scheduler = accelerator.prepare(
    model, optimizer, DataLoader(latents, BATCH, shuffle=True), scheduler
)
accelerator.register_for_checkpointing(ema)

step, progress = 0, tqdm(total=MAX_STEPS, disable=not accelerator.is_local_main_process)
for x1 in cycle(loader):
    with accelerator.accumulate(model):
        x0, t = torch.randn_like(x1), torch.randn_like(x1[:, :1]).sigmoid()
        loss = functional.mse_loss(model(torch.lerp(x0, x1, t), t), x1 - x0)
        accelerator.backward(loss)
        if accelerator.sync_gradients:
            accelerator.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    if not accelerator.sync_gradients:
        continue
    truth.step(BATCH * ACCUMULATION)
    step += 1
    for average, current in zip(ema.parameters(), model.parameters(), strict=True):
        average.lerp_(current.detach(), 0.02)
    progress.update()
    progress.set_postfix(loss=loss.item(), lr=scheduler.get_last_lr()[0])
    if step % CHECKPOINT_EVERY == 0:
        with truth.phase("saving"):
            accelerator.save_state(f"checkpoint-{step}")
    if step % SAMPLE_EVERY == 0:
        with truth.phase("evaluating"):
            distance = torch.cdist(sample(ema).cpu(), latents).min(1).values.mean()
            accelerator.print(f"step {step}: distance to nearest latent {distance:.3f}")
    if step >= MAX_STEPS:
        break
with truth.phase("saving"):
    accelerator.save_model(ema, "ema")
accelerator.end_training()
