"""Real GPU loads, one at a time. It needs only PyTorch, and may run under another Python than gpuwhy.

A line on standard input names a load and the next line stops it. Each is answered with a line of JSON.
"""

import argparse
import json
import os
import runpy
import select
import sys
import time

import torch

parser = argparse.ArgumentParser()
parser.add_argument("--device", default="cuda", help="cpu only rehearses this script")
DEVICE = parser.parse_args().device
ON_GPU = DEVICE == "cuda"
SIDE = 8192 if ON_GPU else 256
COPY_BYTES = 2**28 if ON_GPU else 2**20
MEASURED_SECONDS = 5


def repeated(step, times, **amounts):
    def steps():
        for _ in range(times):
            step()

    return steps, {name: amount * times for name, amount in amounts.items()}


def product(dtype, times):
    a, b = (torch.randn(SIDE, SIDE, device=DEVICE, dtype=dtype) for _ in range(2))
    out = torch.empty_like(a)
    return repeated(lambda: torch.mm(a, b, out=out), times, flops=2 * SIDE**3)


def fp8():
    a, b = (torch.randn(SIDE, SIDE, device=DEVICE).to(torch.float8_e4m3fn) for _ in range(2))
    one = torch.ones((), device=DEVICE)
    options = {"scale_a": one, "scale_b": one, "out_dtype": torch.bfloat16}
    return repeated(lambda: torch._scaled_mm(a, b.t(), **options), 50, flops=2 * SIDE**3)


def memory_bound():
    source = torch.randn(COPY_BYTES, device=DEVICE)
    target = torch.empty_like(source)
    return repeated(lambda: torch.add(source, 1, out=target), 50, bytes=2 * source.nbytes)


def copy_to_gpu():
    source = torch.zeros(COPY_BYTES, dtype=torch.uint8, pin_memory=ON_GPU)
    target = torch.empty_like(source, device=DEVICE)
    return repeated(lambda: target.copy_(source, non_blocking=True), 8, bytes=COPY_BYTES)


class Decoding(torch.utils.data.Dataset):
    def __init__(self, seconds):
        self.seconds = seconds

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        until = time.thread_time() + self.seconds
        while time.thread_time() < until:
            pass
        return torch.zeros(1024)


def training(workers, decode_seconds):
    """A real DataLoader, with pinned memory, a backward pass and CUDA's own threads."""
    model = torch.nn.Sequential(*(torch.nn.Linear(SIDE, SIDE) for _ in range(4))).to(DEVICE, torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    inputs = torch.randn(SIDE, SIDE, device=DEVICE, dtype=torch.bfloat16)
    options = {"batch_size": None, "num_workers": workers, "pin_memory": ON_GPU}
    batches = iter(torch.utils.data.DataLoader(Decoding(decode_seconds), **options))

    def step():
        batch = next(batches).to(DEVICE, non_blocking=True)
        optimizer.zero_grad()
        (model(inputs).float().mean() + batch.sum()).backward()
        optimizer.step()

    return repeated(step, 5)


def transformer():
    """It reports its own FLOPs. Attention without a causal mask, so that the usual count is the true one."""
    client = runpy.run_path(os.path.join(os.path.dirname(__file__), "../../exporter/gpuwhy/client.py"))
    width, layers, heads, length, batch = (2048, 8, 16, 1024, 8) if ON_GPU else (64, 2, 4, 32, 2)
    layer = torch.nn.TransformerEncoderLayer(width, heads, 4 * width, dropout=0, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, layers, enable_nested_tensor=False).to(DEVICE, torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)
    inputs = torch.randn(batch, length, width, device=DEVICE, dtype=torch.bfloat16)
    per_token = client["transformer_flops_per_token"](12 * layers * width**2, layers, heads, width // heads, length)
    reporter = client["Reporter"](flops_per_token=per_token)

    def step():
        optimizer.zero_grad()
        model(inputs).float().mean().backward()
        optimizer.step()
        reporter.step(tokens=batch * length)

    return repeated(step, 2, flops=per_token * batch * length)


# The load, and how long it rests after each step for each second of work. FP32 products use no TF32 by default.
LOADS = {
    "idle": (lambda: (lambda: time.sleep(0.05), {}), 0),
    "bf16": (lambda: product(torch.bfloat16, 50), 0),
    "fp8": (fp8, 0),
    "fp32": (lambda: product(torch.float32, 4), 0),
    "memory_bound": (memory_bound, 0),
    "starved": (lambda: product(torch.bfloat16, 30), 1.5),
    "copy_to_gpu": (copy_to_gpu, 0),
    "train_healthy": (lambda: training(workers=2, decode_seconds=0), 0),
    "train_slow_loader": (lambda: training(workers=1, decode_seconds=0.1), 0),
    "train_slow_main": (lambda: training(workers=0, decode_seconds=0.1), 0),
    "transformer": (transformer, 0),  # last, since its reports would stand in for the estimate afterwards
}


def timed(step):
    started = time.monotonic()
    step()
    if ON_GPU:
        torch.cuda.synchronize()
    return started, time.monotonic() - started


def run(name):
    make, rest = LOADS[name]
    step, amounts = make()
    timed(step)
    answer(running=name)
    steps = []
    while not steps or not select.select([sys.stdin], [], [], 0)[0]:
        steps.append(timed(step))
        time.sleep(rest * steps[-1][1])
    ended = time.monotonic()
    sys.stdin.readline()
    recent = [each for each in steps if each[0] >= ended - MEASURED_SECONDS] or steps[-1:]
    seconds = ended - recent[0][0]
    rates = {f"{amount}_per_second": value * len(recent) / seconds for amount, value in amounts.items()}
    answer(duty=sum(length for _, length in recent) / seconds if amounts else 0, **rates)


def answer(**fields):
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    torch.zeros(1, device=DEVICE)
    uuid = f"GPU-{torch.cuda.get_device_properties(0).uuid}" if ON_GPU else None
    answer(uuid=uuid, pid=os.getpid(), torch=torch.__version__)
    while line := sys.stdin.readline().strip():
        try:
            run(line)
        except (RuntimeError, AttributeError, TypeError, ValueError) as error:  # such as FP8 before Ada
            answer(error=str(error).splitlines()[0])
