"""Speaks workload.py's protocol, but only steers the stand-in library. Its results are made up."""

import ctypes
import json
import os
import select
import sys
import time
from pathlib import Path

from gpuwhy.client import Reporter
from tests.nvml_double import H100, NvmlDouble

PEAK = 989e12
PEAK_AT_THE_CAP = PEAK * H100["sm_clock"] / H100["max_sm_clock"]
# As on a real GPU, full use of the tensor cores sits at the stock power limit.
CAPPED = {"sm_clock": H100["sm_clock"], "power": 692_000, "throttle_reasons": 0x4}
FREE = {"sm_clock": H100["max_sm_clock"], "power": 450_000, "throttle_reasons": 0}
# Utilization, tensor and DRAM activity in percent, and FLOPS.
LOADS = {
    "idle": (0, 0, 0, 0),
    "bf16": (100, 88, 20, 0.88 * PEAK_AT_THE_CAP),
    "fp32": (100, 0, 5, 50e12),
    "memory_bound": (100, 0, 90, 0),
    # Planted: the estimate is 3 points above the timed figure, which the checks must notice.
    "starved": (40, 36, 8, 0.33 * PEAK),
    "copy_to_gpu": (0, 0, 2, 0),
    "train_healthy": (98, 80, 20, 0),
    "transformer": (100, 45, 20, 0.45 * PEAK_AT_THE_CAP),
}


def answer(**fields):
    print(json.dumps(fields), flush=True)


ctypes.CDLL("libnvidia-ml.so.1")  # marks this as a GPU's process
gpus = NvmlDouble("", Path(os.environ["NVML_DOUBLE_STATE"]), H100 | {"field_198": 5, "pcie_rx": 7})
answer(uuid="GPU-made-up-0", pid=os.getpid(), torch="none")
reporter = Reporter()
while name := sys.stdin.readline().strip():
    if name not in LOADS:
        answer(error="not supported")
        continue
    busy, tensor, dram, flops = LOADS[name]
    gpus.set(0, utilization=busy, gpm_2=busy, gpm_5=tensor, gpm_10=dram)
    gpus.set(0, gpm_12=70 if name == "fp32" else 1, copy_to_gpu=99 if name == "copy_to_gpu" else 0)
    gpus.set(0, **CAPPED if tensor > 40 else FREE)
    answer(running=name)
    stepped_at = time.monotonic()
    while not select.select([sys.stdin], [], [], 0.1)[0]:
        if name == "transformer":
            seconds, stepped_at = time.monotonic() - stepped_at, time.monotonic()
            reporter.step(flops=flops * seconds)
    sys.stdin.readline()
    answer(duty=busy / 100, flops_per_second=flops)
