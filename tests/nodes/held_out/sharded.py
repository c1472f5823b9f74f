"""A denoiser under FSDP, fed by a thread. From the onset, the records of rank $CORRUPT_SHARD are cut short."""

import itertools
import os
import queue
import threading
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard

ONSET, CORRUPT_SHARD = Path(os.environ["ONSET"]), int(os.environ.get("CORRUPT_SHARD", -1))
WIDTH, BATCH = 128, 8


def records(shard):
    while True:
        record = os.urandom(BATCH * WIDTH)
        yield record[:100] if shard == CORRUPT_SHARD and ONSET.exists() else record


class Prefetcher:
    """An error ends the thread and never reaches the reader, who then waits for good."""

    def __init__(self, source):
        self.ready = queue.Queue(maxsize=4)
        threading.Thread(target=self.fill, args=(source,), daemon=True).start()

    def fill(self, source):
        for record in source:
            pixels = np.frombuffer(record, np.uint8).reshape(BATCH, WIDTH)
            self.ready.put(torch.from_numpy(pixels.astype(np.float32) / 255))

    def next_batch(self):
        return self.ready.get()


def main():
    dist.init_process_group("gloo")
    rank, world = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    model = nn.Sequential(*(part for _ in range(4) for part in (nn.Linear(WIDTH, WIDTH), nn.SiLU())))
    fully_shard(model, mesh=init_device_mesh("cpu", (world,)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    data = Prefetcher(records(rank))
    for step in itertools.count():
        clean = data.next_batch()
        loss = nn.functional.mse_loss(model(clean + 0.1 * torch.randn_like(clean)), clean)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if rank == 0 and step % 50 == 0:
            print(f"step {step} loss {loss.item():.3f}", flush=True)


if __name__ == "__main__":
    main()
