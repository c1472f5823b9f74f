"""A made-up start of a job, put together from the starts of real ones."""

import random
from functools import cache

from tests.nvml_double.traces import SAMPLE_PERIOD, raw_run

# What the real H200 showed without a process, and with one that has only opened it.
_EMPTY = {"sm_clock": 345, "power": 78_200, "memory_used": 0, "pids": "", "mps_pids": ""}
_CONTEXT_BYTES, _CONTEXT_MILLIWATTS = 621 * 2**20, 121_700
_RUNS = ("gpt2", "llama", "resnet-cached", "resnet", "trainer")
_LEAD_IN_SAMPLES = 20
_SILENT = ("throttle_reasons", "wanted_power", "copy_to_gpu", "copy_from_gpu")
_ACTIVITY = ("utilization", "memory_utilization", "gpm_1", "gpm_2", "gpm_5", "gpm_10", "gpm_12", "gpm_20", "gpm_21")


@cache
def _lead_in(run):
    """The ring's samples before the job's steps begin."""
    ring = [percent for _, percent in raw_run(run)["gpu"][0]["ring"]]
    while ring[-1] >= 50:
        ring.pop()
    return ring[-_LEAD_IN_SAMPLES:]


def startup(steady, seconds, without_process, seed):
    """Series for the keys that `steady` has. Each blip of work takes more VRAM, up to the steady amount."""
    chance, count, ring = random.Random(seed), max(round(seconds / SAMPLE_PERIOD), 1), []
    while len(ring) < count:
        ring = _lead_in(chance.choice(_RUNS)) + ring
    ring = ring[-count:]
    steady = {key: value for key, value in steady.items() if value is not None and not str(value).startswith("!")}
    blips = [number for number, percent in enumerate(ring) if percent]
    full = steady.get("memory_used", 0)
    context = min(_CONTEXT_BYTES, full)

    moments = [(0, _EMPTY | dict.fromkeys((*_SILENT, *_ACTIVITY), 0))] if without_process else []
    for number, percent in enumerate(ring):
        taken = sum(each <= number for each in blips) / max(len(blips), 1)
        values = {key: float(steady.get(key, 0)) * percent / 100 for key in _ACTIVITY} | dict.fromkeys(_SILENT, 0)
        values |= {key: steady.get(key) for key in ("pids", "mps_pids")}
        values |= {"sm_clock": steady.get("max_sm_clock", 0), "power": _CONTEXT_MILLIWATTS}
        values |= {"memory_used": round(context + (full - context) * taken)}
        moments.append((without_process + number * SAMPLE_PERIOD, values))
    return {key: [(at, values[key]) for at, values in moments] for key in moments[0][1] if key in steady}
