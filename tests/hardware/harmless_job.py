"""Trains in the ways that a probe could disturb on a GPU, and prints all that must be the same with and without one."""

import hashlib
import json
import os
import sys
import time
import warnings

import torch
from torch import nn

DEVICE = sys.argv[1]
os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"
torch.use_deterministic_algorithms(True)
torch.manual_seed(0)
model = nn.Sequential(nn.Linear(256, 256), nn.GELU(), nn.Linear(256, 256)).to(DEVICE)
optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True, capturable=DEVICE == "cuda")
loader = torch.utils.data.DataLoader(list(torch.randn(640, 256)), 32, num_workers=1, pin_memory=DEVICE == "cuda")
scaler, seen = torch.amp.GradScaler(DEVICE), {}


def step(batch, forward=model):
    with torch.autocast(DEVICE, torch.bfloat16, cache_enabled=False):
        loss = forward(batch).float().square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach().clone()


def scaled_step(batch):
    with torch.autocast(DEVICE, torch.float16):
        loss = model(batch).float().square().mean()
    scaler.scale(loss).backward()
    scaler.step(optimizer)
    scaler.update()
    optimizer.zero_grad()
    return loss.detach()


def epoch(name, each_step):
    losses = [each_step(batch.to(DEVICE, non_blocking=True)) for batch in loader]
    seen[f"the losses {name}"] = losses


def graphed():
    static, stream, graph = torch.zeros(32, 256, device=DEVICE), torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step(static)
    torch.cuda.current_stream().wait_stream(stream)
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        loss = step(static)

    def replay(batch):
        static.copy_(batch)
        graph.replay()
        return loss.clone()

    return replay


with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    if DEVICE == "cuda":
        torch.cuda.set_sync_debug_mode("warn")
    epoch("in BF16", step)
    epoch("with a GradScaler", scaled_step)
    if DEVICE == "cuda":
        torch.cuda.set_sync_debug_mode("default")
waits = sum("synchronizing CUDA operation" in str(each.message) for each in caught)
if DEVICE == "cuda":
    epoch("in a CUDA graph", graphed())
compiler = {"mode": "reduce-overhead"} if DEVICE == "cuda" else {"backend": "aot_eager"}
compiled = torch.compile(model, **compiler)
epoch("with a compiled model", lambda batch: step(batch, compiled))
epoch("with a compiled step", torch.compile(step, backend="inductor" if DEVICE == "cuda" else "aot_eager"))
counters = torch._dynamo.utils.counters
seen = {name: hashlib.sha256(repr(torch.stack(each).tolist()).encode()).hexdigest()[:12] for name, each in seen.items()}
seen |= {"waits for the GPU": waits, "graph breaks": sum(counters["graph_break"].values())}
print(json.dumps(seen | {"graphs": counters["stats"]["unique_graphs"]}))
time.sleep(2)  # so that even a quick run is seen on the GPU
