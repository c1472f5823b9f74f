"""How soon an exporter that rests names a fault, and how well it counts lost time, beside another version if given."""

import json
import signal
import time
from statistics import fmean

from tests.bench.node import LIGHT, STARVED, Node

_WINDOW_SECONDS, _SCRAPE_SECONDS, _STALL_SECONDS, _FAULT_SECONDS = 30, 15, 2, 60
# No cause is named sooner, and each request would end the exporter's rest.
_FIRST_LOOK_SECONDS = 6


def alertness(stack, folder, arguments):
    """Eight real jobs are fed, stop for a moment, are fed again, and then all get their faults at once."""
    at_the_start = {"read", "read_kib", "server", "fetch_kib"}
    jobs = [(LIGHT | {it: own[it] for it in at_the_start & {*own}}, {}) for own, _ in [*STARVED.values()] * 2]
    node = Node(stack, folder, jobs, later=[*STARVED.values()] * 2)
    exporters = {"this version": node.gpuwhy()}
    exporters |= {"the other": node.gpuwhy(PYTHONPATH=str(arguments.beside))} if arguments.beside else {}

    def lost_after(seconds):
        for _ in range(seconds // _SCRAPE_SECONDS):
            time.sleep(_SCRAPE_SECONDS)
            scrapes = {name: each.scrape() for name, each in exporters.items()}
        return {name: _lost_seconds(each) for name, each in scrapes.items()}

    lost_after(60)
    usual = {name: _mean_busy(each) for name, each in exporters.items()}
    time.sleep(4)
    for rig in node.rigs:
        rig.signal(signal.SIGSTOP)
    time.sleep(_STALL_SECONDS)
    for rig in node.rigs:
        rig.signal(signal.SIGCONT)
    time.sleep(4)
    for name, exporter in exporters.items():
        seen = _WINDOW_SECONDS * (1 - _mean_busy(exporter) / usual[name])
        yield f"{name}: a stall of 2 s counts as {seen:.2f} s, off by", abs(seen - _STALL_SECONDS), 0.5

    before, began = lost_after(60), time.monotonic()
    time.sleep(4)
    node.onset()
    onset, named = time.monotonic(), {name: {} for name in exporters}
    time.sleep(_FIRST_LOOK_SECONDS)
    while time.monotonic() < onset + _FAULT_SECONDS / 2:
        for name, exporter in exporters.items():
            for gpu, (each, cause) in enumerate(zip(_verdicts(exporter), [*STARVED] * 2, strict=True)):
                named[name] = ({gpu: time.monotonic() - onset} if each["cause"] == cause else {}) | named[name]
        time.sleep(0.5)
    after, seconds = lost_after(_FAULT_SECONDS // 2), time.monotonic() - began
    true = sum(seconds * (1 - rig.true_duty(seconds)) for rig in node.rigs)
    for name in exporters:
        yield f"{name}: faults not named within 30 s", 8 - len(named[name]), 0
        yield f"{name}: mean time to name one, s", fmean(named[name].values() or [99]), 30
        yield f"{name}: lost time, % off", 100 * abs((after[name] - before[name]) / true - 1), 10


def _verdicts(exporter):
    return json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]


def _mean_busy(exporter):
    return fmean(each["busy_ratio"] for each in _verdicts(exporter))


def _lost_seconds(scrape):
    return sum(each.value for each in scrape.samples if each.name == "gpuwhy_workload_gpu_lost_seconds_total")
