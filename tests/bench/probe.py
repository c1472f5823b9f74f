"""What the probe adds to a training step of 10 ms. Run it under `gpuwhy run`, in a Python that has PyTorch.

Blocks of steps with and without the probe's hooks take turns, since two runs differ by more than the probe costs.
"""

import contextlib
import gc
import statistics
import sys
import time
from unittest import mock

import torch
from torch.utils.data import dataloader

STEP_SECONDS, TARGET, STEPS, BLOCKS = 0.01, 0.005, 25, 60
model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU(), torch.nn.Linear(256, 256))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
batches = iter(dataloader.DataLoader(range(10**6), 8, collate_fn=len))
WRAPPED = {
    dataloader._BaseDataLoaderIter: ("__next__", "_next_index"),
    torch.no_grad: ("__enter__", "__exit__"),
    torch.nn.Module: ("train",),
}


@contextlib.contextmanager
def without_the_probe():
    hooks, callback = sys.modules["torch.optim.optimizer"]._global_optimizer_post_hooks, gc.callbacks.pop()
    with mock.patch.dict(hooks, clear=True), contextlib.ExitStack() as patches:
        for owner, names in WRAPPED.items():
            patches.enter_context(mock.patch.multiple(owner, **{it: getattr(owner, it).__wrapped__ for it in names}))
        yield
    gc.callbacks.append(callback)


def block():
    """Gives the mean time of what the probe hooks into. The rest of a step is work, and then a wait as for a GPU."""
    costs = []
    for _ in range(STEPS + 1):
        until = time.perf_counter() + STEP_SECONDS
        model(torch.ones(64, 256)).sum().backward()
        while time.perf_counter() < until:
            pass
        began = time.perf_counter()
        optimizer.step()
        with torch.no_grad():  # As for clipping, or an average of the weights.
            pass
        model.train()
        next(batches)
        costs.append(time.perf_counter() - began)
    return statistics.fmean(costs[1:])


gains = []
for _ in range(BLOCKS):
    with without_the_probe():
        plain = block()
    gains.append(block() - plain)
low, added, high = statistics.quantiles(gains, n=4)
print(f"The probe adds {1e6 * added:.0f} us (quartiles {1e6 * low:.0f} and {1e6 * high:.0f}) to a step of 10 ms:")
print(f"{added / STEP_SECONDS:.2%}, and the aim is under {TARGET:.1%}.")
sys.exit(added / STEP_SECONDS >= TARGET)
