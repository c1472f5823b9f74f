"""Counts heads in crowd photos by regressing a density per patch."""

import argparse
import csv

import torch
import truth
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, TensorDataset

KERNEL_MS = 2.4

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=6)
parser.add_argument("--batch-size", type=int, default=8 if truth.REPAIRED else 2)
parser.add_argument("--accum-steps", type=int, default=2 if truth.REPAIRED else 8)
parser.add_argument("--val-every", type=int, default=2)
parser.add_argument("--lr", type=float, default=1e-3)


def scenes(count):
    heads = (torch.rand(count, 1, 16, 16) < 0.05).float()
    return TensorDataset(heads + 0.2 * torch.randn(count, 3, 16, 16), 16 * functional.avg_pool2d(heads, 4).flatten(1))


class Counter(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 16, 4, stride=4)
        self.block = nn.Sequential(nn.LayerNorm(16), nn.Linear(16, 32), nn.GELU(), nn.Linear(32, 16))
        self.head = nn.Linear(16, 1)

    def forward(self, images):
        x = self.stem(images).flatten(2).transpose(1, 2)
        return functional.softplus(self.head(x + self.block(x))).squeeze(-1)


def train_one_epoch(model, ema, loader, optimizer, args):
    model.train()
    losses = []
    for i, (images, density) in enumerate(loader):
        loss = functional.mse_loss(model(images), density)
        (loss / args.accum_steps).backward()
        losses.append(loss.item())
        if (i + 1) % args.accum_steps == 0:
            optimizer.step()
            truth.step(args.batch_size * args.accum_steps)
            optimizer.zero_grad()
            ema.update_parameters(model)
    return sum(losses) / len(losses)


@torch.no_grad()
def validate(model, loader):
    model.eval()
    return torch.cat([(model(images) - density).sum(1).abs() for images, density in loader]).mean().item()


def main(args):
    train_loader, val_loader = DataLoader(scenes(304), args.batch_size, shuffle=True), DataLoader(scenes(200), 8)
    model = Counter()
    ema = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.9))
    optimizer = torch.optim.AdamW(model.parameters(), args.lr, weight_decay=0.05)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        loss = train_one_epoch(model, ema, train_loader, optimizer, args)
        scheduler.step()
        if epoch % args.val_every == 0:
            with truth.phase("evaluating"):
                mae, ema_mae = validate(model, val_loader), validate(ema, val_loader)
            with open("summary.csv", "a", newline="") as file:
                csv.writer(file).writerow([epoch, loss, mae, ema_mae])
        with truth.phase("saving"):
            torch.save({"epoch": epoch, "model": model.state_dict(), "ema": ema.state_dict()}, "checkpoint.pth")


if __name__ == "__main__":
    main(parser.parse_args())
