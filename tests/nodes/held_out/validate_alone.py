"""A classifier with short epochs. From the onset, rank 0 runs the whole validation set after each of them."""

import itertools
import os
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

ONSET = Path(os.environ["ONSET"])
WIDTH, BATCH = 128, 8
TRAINING_BATCHES, VALIDATION_BATCHES = 20, 235


def batches(count):
    for _ in range(count):
        features = torch.randn(BATCH, WIDTH)
        yield features, features[:, :10].argmax(1)


def train_one_epoch(model, optimizer):
    model.train()
    for features, labels in batches(TRAINING_BATCHES):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(features), labels).backward()
        optimizer.step()


@torch.no_grad()
def validate(model):
    model.eval()
    correct = 0
    for features, labels in batches(VALIDATION_BATCHES):
        correct += (model(features).argmax(1) == labels).sum().item()
    return correct / (VALIDATION_BATCHES * BATCH)


def main():
    dist.init_process_group("gloo")
    layers = [part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Linear(WIDTH, 10)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for epoch in itertools.count():
        train_one_epoch(model, optimizer)
        if dist.get_rank() == 0 and ONSET.exists():
            print(f"epoch {epoch} accuracy {validate(model.module):.3f}", flush=True)
        dist.barrier()


if __name__ == "__main__":
    main()
