"""The raw traces of a real H200, in the stand-in's keys."""

import gzip
import json
from dataclasses import dataclass
from itertools import pairwise

from tests.gpu_runs import FOLDER

SAMPLE_PERIOD = 0.2
# The names in raw.json.gz, and GPM's ids.
GPM_IDS = {
    "graphics": 1,
    "sm": 2,
    "occupancy": 3,
    "integer": 4,
    "tensor": 5,
    "hmma": 7,
    "dram": 10,
    "fp32": 12,
    "fp16": 13,
    "pcie_tx_mib": 20,
    "pcie_rx_mib": 21,
}
# Those that the exporter reads.
_PLAYED_IDS = (1, 2, 5, 10, 12, 20, 21)


@dataclass(frozen=True)
class Trace:
    seconds: float
    series: dict
    """For each key, pairs of a time and the value from then on."""
    processes: tuple = ()
    """Such pairs of each process's busy percentage, the recorded job first."""


def raw_run(name):
    return json.loads(gzip.decompress((FOLDER / name / "raw.json.gz").read_bytes()))


def raw_load(name):
    """The points of one load of `make hardware`. The first two are left out, since they reach into the last load."""
    lines = gzip.decompress((FOLDER / "make-hardware/trace.jsonl.gz").read_bytes()).decode().splitlines()
    return [json.loads(line) for line in lines if line.startswith(f'{{"load": "{name}", "monotonic"')][2:]


def run_trace(name):
    """Of a run in tests/gpu_runs/labels.tsv."""
    raw = raw_run(name)
    points = raw["gpu"]

    def values(point):
        return {
            **{f"gpm_{number}": point["gpm"][key] for key, number in GPM_IDS.items() if number in _PLAYED_IDS},
            "memory_utilization": min(sum(memory for _, _, memory in point["by_process"]), 100),
            "memory_used": point["used_bytes"],
            "sm_clock": point["sm_mhz"],
            "power": point["milliwatts"],
            "throttle_reasons": point["reasons"],
        }

    ring = [percent for point in points[1:] for _, percent in point["ring"]]
    spans = _spans(points, "at", ring)
    others = sorted({pid for _, point in spans for pid, _, _ in point["by_process"]} - {raw["pid"]})
    processes = tuple(
        [(at, sum(busy for each, busy, _ in point["by_process"] if each == pid)) for at, point in spans]
        for pid in (raw["pid"], *others)
    )
    return Trace(len(ring) * SAMPLE_PERIOD, _series(ring, spans, values), processes)


def load_trace(name):
    """Of a load of `make hardware`. These lack VRAM's use, and GPM's DRAM activity stands in for the memory ring."""
    points = raw_load(name)

    def values(point):
        return {
            **{f"gpm_{number}": point["gpm"][str(number)] for number in _PLAYED_IDS},
            "memory_utilization": point["gpm"]["10"],
            "sm_clock": point["sm_megahertz"],
            "power": point["milliwatts"],
            "throttle_reasons": point["reasons"],
        }

    ring = [percent for point in points[1:] for _, percent in point["samples"]]
    return Trace(len(ring) * SAMPLE_PERIOD, _series(ring, _spans(points, "monotonic", ring), values))


def _spans(points, clock, ring):
    """A point tells of the time since the one before it."""
    spans = [(earlier[clock] - points[0][clock], point) for earlier, point in pairwise(points)]
    return [(at, point) for at, point in spans if at < len(ring) * SAMPLE_PERIOD]


def _series(ring, spans, values):
    series = {"utilization": [(number * SAMPLE_PERIOD, percent) for number, percent in enumerate(ring)]}
    for at, point in spans:
        for key, value in values(point).items():
            series.setdefault(key, []).append((at, value))
    return series
