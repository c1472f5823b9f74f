"""A text classifier started by srun. From the onset, one rank's shard holds far longer documents."""

import itertools
import os
import time
import zlib
from collections import Counter
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader, IterableDataset

ONSET = Path(os.environ["ONSET"])
WIDTH, BATCH = 128, 8
LONG_SHARD, SECONDS_A_LONG_DOCUMENT = 2, 0.34 / BATCH
PARAGRAPH = "the committee met again to weigh the evidence that the survey had gathered"


def tokenize(paragraph):
    return [zlib.crc32(paragraph[at : at + 3].encode()) % WIDTH for at in range(len(paragraph) - 2)]


class Documents(IterableDataset):
    def __init__(self, shard):
        self.shard = shard

    def paragraphs(self):
        yield PARAGRAPH
        if self.shard == LONG_SHARD and ONSET.exists():
            # The length is in CPU time, so that the loss is alike on any machine.
            end = time.process_time() + SECONDS_A_LONG_DOCUMENT
            while time.process_time() < end:
                yield PARAGRAPH * 20

    def __iter__(self):
        for number in itertools.count():
            counts = Counter()
            for paragraph in self.paragraphs():
                counts.update(tokenize(paragraph))
            yield torch.tensor([counts[token] for token in range(WIDTH)]) / counts.total(), number % 10


def main():
    rank = int(os.environ["SLURM_PROCID"])
    dist.init_process_group("gloo", rank=rank, world_size=int(os.environ["SLURM_NTASKS"]))
    layers = [part for _ in range(3) for part in (nn.Linear(WIDTH, WIDTH), nn.ReLU())]
    model = DistributedDataParallel(nn.Sequential(*layers, nn.Linear(WIDTH, 10)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, (features, labels) in enumerate(DataLoader(Documents(rank), batch_size=BATCH, num_workers=1)):
        loss = nn.functional.cross_entropy(model(features), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if rank == 0 and step % 50 == 0:
            print(f"step {step} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
