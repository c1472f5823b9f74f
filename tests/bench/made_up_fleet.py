"""Made-up series for a fleet, as remote-write requests. Each node repeats one scrape of a stand-in DGX."""

import random
import struct
from functools import cache

from gpuwhy.generate.alerts import recording
from gpuwhy.model.cause import Cause

SCRAPE_SECONDS, RULE_SECONDS = 15, 60
NODES_PER_JOB = 4
# One node in four is starved. All GPUs lose a little to two more causes, which is the costly case for the rules.
CAUSES = ("cpu_loader", "storage_read", "network", "thermal", "idle", *["none"] * 15)
MINOR_CAUSES = ("storage_write", "cpu_main")
# What the rules look back on for hours. The rest is needed for ten minutes.
LONG_RANGE = ("gpuwhy_filesystem_available_bytes", "gpuwhy_gpu_ecc_errors_total", "gpuwhy_memory_oom_kills_total")
_NODE, _JOB = b"node-####", b"slurm:####"


def _varint(number):
    return bytes((number,)) if number < 128 else bytes((number & 127 | 128,)) + _varint(number >> 7)


def _field(number, body):
    return bytes((number << 3 | 2,)) + _varint(len(body)) + body


def _encode(name, labels, points):
    labels = labels | {"__name__": name, "job": "gpuwhy", "instance": _NODE.decode()}
    pairs = (_field(1, key.encode()) + _field(2, value.encode()) for key, value in sorted(labels.items()) if value)
    samples = (b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(at * 1000) for at, value in points)
    return _field(1, b"".join(_field(1, pair) for pair in pairs) + b"".join(_field(2, each) for each in samples))


def _as_snappy(data):
    """One literal: valid, and no work to make."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data


def _losses(cause):
    return dict.fromkeys(MINOR_CAUSES, 0.01) | ({} if cause == "none" else {cause: 0.6})


def _scraped(sample, cause, at):
    match sample.name.removeprefix("gpuwhy_"):
        case "gpu_bottleneck":
            return sample.labels["cause"] == cause
        case "gpu_bottleneck_code":
            return Cause(cause).code
        case "gpu_lost_seconds_total":
            return _losses(cause).get(sample.labels["cause"], 0) * (at % 10**8)
        case "gpu_utilization_ratio":
            return (0.93 if cause == "none" else 0.4) + random.uniform(-0.02, 0.02)
        case "gpu_nvlinks_lost":
            return cause == "network"
        case name if name.endswith(("bytes_total", "seconds_total", "packets_total")):
            return at % 10**8 + random.random()
        case name if "loss" in name or "swap" in name or "retransmit" in name:
            return 0
        case name if name.endswith(("_per_second", "latency_seconds", "watts")):
            return sample.value * random.uniform(0.9, 1.1)
    return sample.value


def _recorded(cause):
    """What the recording rules would have written in the hours before the benchmark."""
    yield recording.GPUS, {}, 8
    yield recording.MEASURED_GPUS, {}, 8
    yield recording.BUSY_GPUS, {}, 7.4 if cause == "none" else 3.2
    yield recording.DRIVERS, {"model": "NVIDIA H100 80GB HBM3", "driver_version": "580.105.08"}, 8
    for each, loss in _losses(cause).items():
        yield recording.LOST_BY_NODE, {"cause": each}, 8 * loss
        yield recording.LOST_BY_WORKLOAD, {"cause": each, "workload": _JOB.decode()}, 8 * loss
        for gpu in range(8):
            yield recording.LOST_BY_GPU, {"cause": each, "gpu": str(gpu), "uuid": f"GPU-made-up-{gpu}"}, loss


def requests(samples, nodes, start, end, with_records):
    """One for each node, covering the time from `start` until before `end`."""

    @cache
    def template(cause):
        series = [
            _encode(
                sample.name,
                sample.labels | ({"workload": _JOB.decode()} if "workload" in sample.labels else {}),
                [(at, _scraped(sample, cause, at)) for at in range(start, end, SCRAPE_SECONDS)],
            )
            for sample in samples
        ]
        times = range(start, end, RULE_SECONDS)
        series.append(_encode("up", {}, [(at, 1) for at in times]))
        for name, labels, value in _recorded(cause) if with_records else ():
            series.append(_encode(name, labels, [(at, value * random.uniform(0.9, 1.1)) for at in times]))
        return _as_snappy(b"".join(series))

    for node in range(nodes):
        named = template(CAUSES[node % len(CAUSES)]).replace(_NODE, b"node-%04d" % node)
        yield named.replace(_JOB, b"slurm:%04d" % (node // NODES_PER_JOB))
