"""A classifier whose ranks filter their own data. At the onset, one rank's shard ends before the others'."""

import itertools
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

ONSET = Path(os.environ["ONSET"])
WIDTH, BATCH, BATCHES_A_SHARD = 128, 8, 100_000
SHORT_SHARD = 1


def batches(shard):
    for number in range(BATCHES_A_SHARD):
        # DDP rebuilds its buckets with a broadcast in the second step, which is not where this hang belongs.
        if shard == SHORT_SHARD and number > 2 and ONSET.exists():
            return
        features = torch.randn(BATCH, WIDTH)
        yield features, features[:, :10].argmax(1)


def main():
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    layers = [part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Linear(WIDTH, 10)))
    optimizer = torch.optim.AdamW(model.parameters())
    for epoch in itertools.count():
        for step, (features, labels) in enumerate(batches(rank)):
            loss = nn.functional.cross_entropy(model(features), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            if rank == 0 and step % 50 == 0:
                print(f"epoch {epoch} step {step} loss {loss.item():.3f}", flush=True)
        dist.barrier()


if __name__ == "__main__":
    main()
