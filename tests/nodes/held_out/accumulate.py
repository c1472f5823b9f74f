"""A regression with gradient accumulation. It has no fault of its own."""

import contextlib
import itertools

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

WIDTH, BATCH, MICRO_BATCHES = 128, 8, 4


def main():
    dist.init_process_group("gloo")
    layers = [part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.GELU())]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Linear(WIDTH, 1)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in itertools.count():
        for number in range(1, MICRO_BATCHES + 1):
            features = torch.randn(BATCH, WIDTH)
            with contextlib.nullcontext() if number == MICRO_BATCHES else model.no_sync():
                loss = nn.functional.mse_loss(model(features), features[:, :1].sin())
                (loss / MICRO_BATCHES).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        if dist.get_rank() == 0 and step % 20 == 0:
            print(f"step {step} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
