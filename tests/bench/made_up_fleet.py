"""Made-up series for a fleet, as remote-write requests. Each node repeats one scrape of a stand-in DGX."""

import random
import struct
import time
from collections import Counter
from functools import cache
from typing import NamedTuple

from prometheus_client.samples import Sample

from gpuwhy.catalogue.labels import FINDINGS
from gpuwhy.catalogue.parties import party_of
from gpuwhy.generate.alerts import charges, losses, recording
from gpuwhy.model.cause import Cause
from gpuwhy.model.recorded import HELD

SCRAPE_SECONDS, RULE_SECONDS = 15, 60
USERS = 200


class Shape(NamedTuple):
    """Of the jobs that follow each other on a node."""

    nodes: int
    gpus: int
    minutes: int


# For each four nodes in turn. On 488 nodes about 20,000 jobs start in a day.
SHAPES = (*[Shape(4, 8, 180)] * 10, *[Shape(1, 8, 60)] * 9, Shape(1, 1, 20))
# One node in four is starved. All GPUs lose a little to two more causes, which is the costly case for the rules.
CAUSES = ("cpu_loader", "storage_read", "network", "thermal", "idle", *["none"] * 15)
MINOR_CAUSES = ("storage_write", "cpu_main")
# What the rules look back on for hours. The rest is needed for ten minutes.
LONG_RANGE = ("gpuwhy_filesystem_available_bytes", "gpuwhy_gpu_ecc_errors_total", "gpuwhy_memory_oom_kills_total")
# One job has this many nodes in 1,000. It has run for hours, and all wait for one of its ranks.
LARGE_NODES, LARGE_HOURS, LARGE_JOB, SLOW_RANK = 512, 3, "4711", 17
# A node's name is an address on loopback, so that `gpuwhy job` can ask it.
_NODE, _JOB, _USER = b"127.1.####", b"slurm:1####", b"user-###"
_LOST = "gpuwhy_gpu_lost_seconds_total"
_FINDINGS = {
    "cpu_loader": {"pattern": "few_workers", "scope": "job"},
    "storage_read": {"pattern": "remote_mount", "scope": "cluster", "resource": "filer:/data"},
    "network": {"pattern": "blocking_call", "scope": "job"},
    "thermal": {"scope": "gpu"},
    "idle": {"pattern": "allocated", "scope": "job"},
    "storage_write": {"pattern": "checkpoint", "scope": "job"},
    "cpu_main": {"scope": "job"},
    "collective": {"scope": "job"},
    "straggler": {"scope": "job"},
}


def _varint(number):
    return bytes((number,)) if number < 128 else bytes((number & 127 | 128,)) + _varint(number >> 7)


def _field(number, body):
    return bytes((number << 3 | 2,)) + _varint(len(body)) + body


def _encode(name, labels, points):
    labels = {"__name__": name, "job": "gpuwhy", "instance": _NODE.decode()} | labels
    pairs = (_field(1, key.encode()) + _field(2, value.encode()) for key, value in sorted(labels.items()) if value)
    samples = (b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(at * 1000) for at, value in points)
    return _field(1, b"".join(_field(1, pair) for pair in pairs) + b"".join(_field(2, each) for each in samples))


def _as_snappy(data):
    """One literal: valid, and no work to make."""
    return _varint(len(data)) + b"\xfc" + struct.pack("<I", len(data) - 1) + data


def _losses(cause):
    return dict.fromkeys(MINOR_CAUSES, 0.01) | ({} if cause == "none" else {cause: 0.6})


def _labelled(sample, cause):
    return sample.labels | ({"cause": cause} if sample.name == "gpuwhy_gpu_verdict_info" else {})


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
        yield charges.BY_NODE, {"cause": each, "finding": _FINDINGS[each].get("pattern", each)}, 8 * loss * RULE_SECONDS
        for gpu in range(8):
            yield recording.LOST_BY_GPU, {"cause": each, "gpu": str(gpu), "uuid": f"GPU-made-up-{gpu}"}, loss


def _jobs(shape, start, end):
    """The labels, the GPUs and the life of each job that runs on a node in this time."""
    if isinstance(shape, range):
        yield from [({"workload": f"slurm:{LARGE_JOB}", "user": "user-large"}, range(8), shape)] * (end > shape.start)
        return
    lasts = 60 * shape.minutes
    for first in range(0, 8, shape.gpus):
        # Their ends are spread over the time.
        for began in range(start - (start - first * 120) % lasts, end, lasts):
            job = {"workload": f"{_JOB.decode()}{first}{began // lasts % 100:02}", "user": _USER.decode()}
            yield job, range(first, first + shape.gpus), range(began, began + lasts)


def _cause_on(gpu, cause):
    """The node of the slow rank has seven others, which wait for it."""
    return cause if cause != "slow_rank" else "cpu_loader" if gpu == SLOW_RANK % 8 else "straggler"


def _losses_of_a_job(job, gpus, cause):
    """For each series, its counter, its record, its labels and its rate. Either name can be missing."""
    by_cause = Counter()
    for gpu in gpus:
        own = _losses(_cause_on(gpu, cause))
        by_cause.update(own)
        named, total = {"gpu": str(gpu), "uuid": f"GPU-made-up-{gpu}"}, sum(own.values())
        for each, loss in own.items():
            finding = job | _FINDINGS[each] | {"cause": each, "subsystem": Cause(each).subsystem, "confidence": "high"}
            yield "gpuwhy_gpu_finding_lost_seconds_total", losses.BY_FINDING, finding | named, loss
        yield from ((None, *each) for each in _by_incident(job, gpu, own))
        waited = own.get("collective", own.get("straggler", 0))
        parts = {"judged": 1, "own": total - waited, "lost": total, "standstill": 0, "work": 0.9 * (1 - total)}
        for part, share in parts.items():
            yield "gpuwhy_rank_seconds_total", None, _rank(job, gpu) | {"part": part}, share
    yield "gpuwhy_workload_gpu_held_seconds_total", None, job, len(gpus)
    named, by_party = job | {"group": "made-up"}, Counter()
    yield None, HELD, named, len(gpus) * RULE_SECONDS
    for each, loss in by_cause.items():
        by_party[party_of(_FINDINGS[each].get("pattern", each)).value] += loss * RULE_SECONDS
        yield "gpuwhy_workload_gpu_lost_seconds_total", None, job | {"cause": each}, loss
    yield from ((None, charges.BY_PARTY, named | {"party": party}, loss) for party, loss in by_party.items())


def _by_incident(job, gpu, own):
    """What the incidents' rules would have recorded. An empty `instance` takes the place of the node's name."""
    place, by_gpu = {"node": _NODE.decode(), "gpu": str(gpu)}, Counter()
    for cause, loss in own.items():
        finding = _FINDINGS[cause] | {"cause": cause, "confidence": "high"}
        scope, resource = finding["scope"], finding.get("resource", "")
        of_the_job = job | {"kind": "job", "instance": "", "incident": f"gpuwhy/job//{job['workload']}/{job['user']}"}
        kind, instance = ("hardware", place["node"]) if scope == "gpu" else ("shared", "")
        shared = {
            "kind": kind,
            "instance": instance,
            "resource": resource,
            "incident": f"gpuwhy/{kind}/{instance}/{resource}",
        }
        for incident in [of_the_job] * (scope != "gpu" and cause != "idle") + [shared] * (scope != "job"):
            task = {"task": job["workload"]} if incident is of_the_job else {}
            yield losses.LOSSES, job | finding | place | incident | task, loss
            by_gpu[tuple((incident | place).items())] += loss
    yield from ((losses.BY_GPU, dict(labels), loss) for labels, loss in by_gpu.items())


def _rank(job, gpu):
    return job | {"gpu": str(gpu), "rank": f"r{gpu}##", "pid": str(1000 + gpu)}


def _gauges_of_a_job(samples, job, gpus, life, size):
    """For each series, its name, its labels and its value."""
    for each in samples:
        is_its_own = "workload" in each.labels and int(each.labels.get("gpu", gpus[0])) in gpus
        if is_its_own and each.name.startswith("gpuwhy_gpu_") and not each.name.endswith("_seconds_total"):
            yield each.name, each.labels | {name: job[name] for name in job if name in each.labels}, each.value
    yield from (("gpuwhy_rank_world_size", _rank(job, gpu), size) for gpu in gpus)
    yield "gpuwhy_workload_gpus", job, len(gpus)
    yield from ((f"gpuwhy_workload_{each}_timestamp_seconds", job, life.start) for each in ("start", "counted_since"))


def _of_the_jobs(samples, cause, shape, size, start, end, with_records):
    """All but the large job have their scraped series only in the last minutes, in which `samples` is whole."""
    is_scraped = (samples and isinstance(shape, range)) or any("workload" in each.labels for each in samples)
    for job, gpus, life in _jobs(shape, start, end):
        scrapes, evaluations = (
            [at for at in range(start, end, step) if at in life] for step in (SCRAPE_SECONDS, RULE_SECONDS)
        )
        for name, labels, value in _gauges_of_a_job(samples, job, gpus, life, size) if is_scraped else ():
            yield _encode(name, labels, [(at, value) for at in scrapes])
        for gpu in gpus if is_scraped and cause == "idle" else ():
            since = [(at, life.start) for at in scrapes]
            yield _encode("gpuwhy_workload_idle_since_timestamp_seconds", job | {"gpu": str(gpu)}, since)
        if with_records and life.stop <= end:
            pace = 70 if cause == "thermal" and life.stop > time.time() - 3600 else 100
            run = job | {"name": f"{_NODE.decode()}-{gpus.start}", "model": "made-up GPU", "unit": "samples"}
            yield _encode("gpuwhy_workload_pace", run, [(life[-1], pace)])
            yield _encode("gpuwhy_workload_end_timestamp_seconds", job, [(life[-1], life.stop)])
        for counter, record, labels, rate in _losses_of_a_job(job, gpus, cause):
            if counter and is_scraped:
                yield _encode(counter, labels, [(at, rate * (at - life.start)) for at in scrapes])
            if record and with_records:
                yield _encode(record, labels, [(at, rate * random.uniform(0.9, 1.1)) for at in evaluations])


def _of_the_exporter(samples, cause, start, end):
    scrapes, times = range(start, end, SCRAPE_SECONDS), range(start, end, RULE_SECONDS)
    own = [each for each in samples if "workload" not in each.labels and each.name != "gpuwhy_finding_info"]
    if cause == "slow_rank" and not any(each.name == _LOST for each in own):
        own.append(Sample(_LOST, {"gpu": "1", "uuid": "GPU-made-up-1", "cause": "cpu_loader", "subsystem": "cpu"}, 0))
    for each in own:
        its = _cause_on(int(each.labels.get("gpu", 0)), cause)
        yield _encode(each.name, _labelled(each, its), [(at, _scraped(each, its, at)) for at in scrapes])
    yield _encode("up", {}, [(at, 1) for at in times])
    for name in (_FINDINGS[each].get("pattern", each) for each in _losses(_cause_on(1, cause))):
        yield _encode("gpuwhy_finding_info", {"finding": name} | FINDINGS[name]._asdict(), [(at, 1) for at in times])


def requests(samples, nodes, start, end, with_records, now):
    """One for each node, covering the time from `start` until before `end`. Without samples, they have only records."""
    large, its_life = LARGE_NODES * nodes // 1000, range(now - LARGE_HOURS * 3600, now + 86400)

    times = range(start, end, RULE_SECONDS)

    @cache
    def of_the_node(cause):
        series = list(_of_the_exporter(samples, cause, start, end)) if samples else []
        for name, labels, value in _recorded(_cause_on(0, cause)) if with_records else ():
            series.append(_encode(name, labels, [(at, value * random.uniform(0.9, 1.1)) for at in times]))
        return b"".join(series)

    @cache
    def template(cause, shape):
        size = 8 * large if shape is its_life else shape.nodes * shape.gpus
        return _as_snappy(
            of_the_node(cause) + b"".join(_of_the_jobs(samples, cause, shape, size, start, end, with_records))
        )

    for node in range(nodes):
        # The shapes move on by one with each round, so that each meets every cause.
        shape, cause = SHAPES[(node // 4 + node // 80) % len(SHAPES)], CAUSES[node % len(CAUSES)]
        first = node - node % shape.nodes
        if node < large:
            shape, cause, first = its_life, "slow_rank" if node == SLOW_RANK // 8 else "collective", 0
        named = template(cause, shape).replace(_NODE, b"127.1.%04d" % (1000 + node))
        for gpu in range(8):
            named = named.replace(b"r%d##" % gpu, b"%04d" % (8 * (node - first) + gpu))
        yield named.replace(_JOB, b"slurm:1%04d" % first).replace(_USER, b"user-%03d" % (first % USERS))
