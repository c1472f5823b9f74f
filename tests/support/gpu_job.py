"""A job that plays at using a stand-in GPU, and writes down the truth about itself. It needs only Python.

    gpu_job.py FOLDER SECONDS BUSY_SHARE [sleep | compute]

Its GPU is the one of $LOCAL_RANK or $SLURM_JOB_GPUS, or else the first. `gpus_for` makes GPUs that follow it.
"""

import contextlib
import ctypes
import json
import os
import struct
import sys
import threading
import time

STEP_SECONDS, RING = 0.25, 512


def gpus_for(folder, count, model):
    """The keys of stand-in GPUs whose process lists and busy shares follow the jobs that are given this folder."""
    for name in ("truth", *(f"{gpu}.{kind}" for gpu in range(count) for kind in ("pids", "steps"))):
        (folder / name).touch()
        (folder / name).chmod(0o666)
    files = ({"pids_file": folder / f"{gpu}.pids", "busy_file": folder / f"{gpu}.steps"} for gpu in range(count))
    return [model | {"utilization": 100, "pids": "", "energy": None, "throttle_reasons": 0} | each for each in files]


def truths(folder):
    return [json.loads(line) for line in (folder / "truth").read_text().splitlines()]


def prepare_the_batch(seconds, how):
    until = time.monotonic() + seconds
    if how == "sleep":
        time.sleep(seconds)
    while time.monotonic() < until:
        sum(number * number for number in range(1000))


def as_the_driver_lists_it(gpu, kind):
    """In a container, a driver gives the `pid`, a `thread`'s id or the `host`'s pid. The devices are plain files."""
    if not kind:
        with contextlib.suppress(OSError):  # In another PID namespace, gpuwhy looks for a sign of the driver.
            ctypes.CDLL("libnvidia-ml.so.1")
        return os.getpid()
    for name in (f"nvidia{gpu}", "nvidia-uvm"):
        os.open(f"/dev/{name}", os.O_RDONLY)
    (thread := threading.Thread(target=threading.Event().wait, daemon=True)).start()
    return {"pid": os.getpid(), "thread": thread.native_id, "host": 645400}[kind]


def main(folder, seconds, busy, how="sleep"):
    gpu = os.environ.get("LOCAL_RANK") or os.environ.get("SLURM_JOB_GPUS", "0").split(",")[0]
    listed = as_the_driver_lists_it(gpu, os.environ.get("MADE_UP_DRIVER_GIVES"))
    reporter = None
    with contextlib.suppress(ImportError):
        from gpuwhy.client import Reporter

        reporter = Reporter(flops_per_token=1e9)
    steps, started, number, worked = os.open(f"{folder}/{gpu}.steps", os.O_WRONLY), time.monotonic(), 0, 0
    with open(f"{folder}/{gpu}.pids", "a") as pids:
        print(f"{os.getpid()}={listed}", file=pids)
    while time.monotonic() - started < float(seconds):
        prepare_the_batch(STEP_SECONDS * (1 - float(busy)), how)
        now, length = time.monotonic(), STEP_SECONDS * float(busy)
        os.pwrite(steps, struct.pack("dd", now, now + length), 16 * (number % RING))
        time.sleep(length)
        number, worked = number + 1, worked + length
        if reporter:
            reporter.step(tokens=1000)
    held = time.monotonic() - started
    truth = {
        "pid": os.getpid(),
        "job": os.environ.get("SLURM_JOB_ID"),
        "held": held,
        "idle": held - worked,
        "steps": number,
    }
    with open(f"{folder}/truth", "a") as file:
        print(json.dumps(truth), file=file)


if __name__ == "__main__":
    main(*sys.argv[1:])
