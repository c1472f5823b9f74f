"""Trains with DDP, or with FSDP if $SHARDED is set. From the onset on, rank $ODD_RANK does what $FAULT names."""

import hashlib
import os
import threading
import time

import torch
import torch.distributed as dist
from torch import nn

RANK, FAULT = int(os.environ["RANK"]), os.environ.get("FAULT")
BLOCK, CACHE_LOCK = bytes(2**16), threading.Lock()


def has(fault):
    is_mine = int(os.environ.get("ODD_RANK", RANK)) == RANK
    return fault == FAULT and is_mine and os.path.exists(os.environ["ONSET"])


def crunch(seconds):
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        hashlib.sha256(BLOCK).digest()


class Samples(torch.utils.data.Dataset):
    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        crunch(float(os.environ.get("DECODE_SECONDS", 0.33)) if has("loader") else 0.002)
        return torch.randn(8, 128)


def evaluate(model, seconds):
    until = time.monotonic() + seconds
    with torch.no_grad():
        while time.monotonic() < until:
            model(torch.randn(8, 128))


def save(model):
    with open("checkpoint.pt", "wb") as file:
        for _ in range(100):
            file.seek(0)
            torch.save({"model": model.state_dict(), "optimizer": torch.zeros(2**22)}, file)
            file.flush()
            os.fsync(file.fileno())


def work_alone(plain):
    if has("tokenize"):
        crunch(600)
    if has("evaluate"):
        evaluate(plain, 10)
    if has("save"):
        until = time.monotonic() + 16
        while time.monotonic() < until:
            save(plain)


dist.init_process_group("gloo")
model = plain = nn.Sequential(*(nn.Linear(128, 128) for _ in range(4)))
if os.environ.get("SHARDED"):
    from torch.distributed.fsdp import fully_shard

    fully_shard(model, mesh=dist.device_mesh.init_device_mesh("cpu", (dist.get_world_size(),)))
else:
    model = nn.parallel.DistributedDataParallel(plain)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
loader = torch.utils.data.DataLoader(Samples(), batch_size=None, num_workers=int(FAULT == "loader"))
for step, batch in enumerate(loader):
    loss = model(batch).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    if has("sleep"):
        time.sleep(0.12)
    if has("deadlock"):
        CACHE_LOCK.acquire()
    if step % 20 == 0:
        work_alone(plain)
        dist.barrier()
