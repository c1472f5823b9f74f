"""A pipeline whose third stage has most of the layers, so that the others wait for it."""

import os

import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")
rank, last = int(os.environ["RANK"]), dist.get_world_size() - 1
stage = nn.Sequential(*(nn.Linear(128, 128) for _ in range((3, 2, 8, 3)[rank])))
batch = torch.randn(8, 128)
with torch.no_grad():
    while True:
        if rank:
            dist.recv(batch, rank - 1)
        output = stage(batch)
        if rank < last:
            dist.send(output, rank + 1)
