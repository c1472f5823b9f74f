"""What stacks cost the machine and the job. `cost.py` runs these parts."""

import contextlib
import json
import math
import os
import statistics
import subprocess
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

from gpuwhy.model.stacks import StackTarget
from gpuwhy.sampling.stack_watcher import StackWatcher
from gpuwhy.sources.host_reader import HostReader, Roots
from gpuwhy.sources.isolation import ThreadIsolation
from tests import nvml_double
from tests.bench.node import LIGHT, Node, cpu_seconds, pss_mebibytes, starved_jobs
from tests.lab.rig import CORES, Group
from tests.support.processes import GPUWHY, children_of, eventually

WINDOW_SECONDS = 30
LINES_WITHIN_SECONDS = 300


def _ended_children_seconds(process):
    fields = Path(f"/proc/{process.popen.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def _spent(exporter):
    """It waits for a moment between bursts, in which no child's time is missed."""
    eventually(lambda: len(children_of(exporter.popen.pid)) == 1)
    return cpu_seconds(exporter) + _ended_children_seconds(exporter)


def stacks_cpu(_, folder, arguments):
    """Two exporters side by side, of which one has stacks on. The time counts from before the first burst."""
    for name, jobs, seconds, limit in (
        ("starved, 50 threads each,", starved_jobs(400), 40 * arguments.scrapes, 1),
        ("starved, 200 threads each,", starved_jobs(1600), 40 * arguments.scrapes, 1),
        ("fed,", [(LIGHT, {})] * 8, 15 * arguments.scrapes, 0.05),
    ):
        with contextlib.ExitStack() as stack:
            node = Node(stack, Path(tempfile.mkdtemp(dir=folder)), jobs, starved=name != "fed,")
            exporters = node.gpuwhy(), node.gpuwhy("--collector.stacks")
            started, before = time.monotonic(), [cpu_seconds(each) for each in exporters]
            with_lines = _first_lines(exporters, seconds)
            plain, sampling = (_spent(each) - then for each, then in zip(exporters, before, strict=True))
            print(f"  seconds until each GPU had lines: {sorted(with_lines.values())};", end=" ")
            print(f"the samplers took {_ended_children_seconds(exporters[1]):.2f} s;", end=" ")
            print("MiB without and with stacks: {:.0f}, {:.0f}".format(*map(pss_mebibytes, exporters)))
            yield (
                f"CPU for stacks with 8 GPUs, {name} %",
                100 * (sampling - plain) / (time.monotonic() - started),
                limit,
            )
            if name != "fed,":
                # No line is at fault for a CPU quota.
                due = [gpu for gpu, (_, faults) in enumerate(jobs) if "quota" not in faults]
                late = sum(with_lines.get(gpu, math.inf) > LINES_WITHIN_SECONDS for gpu in due)
                yield f"  of {len(due)} GPUs, those without lines after {LINES_WITHIN_SECONDS} s", late, 0


def _first_lines(exporters, seconds):
    """Waits, and gives the second in which each GPU first had lines. Both exporters are asked, so that both pay."""
    started, found = time.monotonic(), {}
    while time.monotonic() < started + seconds:
        time.sleep(15)
        answers = [json.loads(each.fetch("/api/v1/diagnosis")[2]) for each in exporters]
        found = {it["gpu"]: round(time.monotonic() - started) for it in answers[1]["gpus"] if it["code"]} | found
    return found


def stacks_slowdown(_, folder, arguments):
    """One job runs on, while bursts take turns with rests of the same length."""
    os.sched_setaffinity(0, CORES)
    environment = nvml_double.NvmlDouble(nvml_double.build(folder), folder / "state", nvml_double.H100).environment
    for workers, kind in ((1, "with a free core"), (3, "that fills both cores")):
        counter = folder / f"batches-{workers}"
        command = (arguments.python, Path(__file__).with_name("loader_job.py"), counter, workers)
        with Group(command, folder / "job.log", environment) as job:
            eventually(lambda counter=counter: int.from_bytes(counter.read_bytes()) > 50)
            pairs = []
            for _ in range(4 * arguments.scrapes):
                seconds, *sampled = _rates(job, counter, lambda: _burst(job.popen.pid))
                pairs.append((sampled, _rates(job, counter, lambda seconds=seconds: time.sleep(seconds))[1:]))
        for what, loss, margin in _losses(pairs):
            yield f"{what} lost in a burst, job {kind}, % (±{margin:.1f})", loss, 1


def stacks_diagnose(stack, folder, arguments):
    """A job that fills both cores runs on, while the real `diagnose` takes turns with and without stacks."""
    os.sched_setaffinity(0, CORES)
    gpus = nvml_double.NvmlDouble(nvml_double.build(folder), folder / "state", nvml_double.H100 | {"utilization": 50})
    command = (arguments.python, Path(__file__).with_name("loader_job.py"), counter := folder / "batches", 3)
    job = stack.enter_context(Group(command, folder / "job.log", gpus.environment))
    gpus.set(0, pids=job.popen.pid)
    eventually(lambda: int.from_bytes(counter.read_bytes()) > 50)

    def diagnose(has_stacks):
        flag = "--collector.stacks" if has_stacks else "--no-collector.stacks"
        found = subprocess.check_output([*GPUWHY, "diagnose", "--json", flag], env=os.environ | gpus.environment)
        assert bool(json.loads(found)["gpus"][0]["code"]) == has_stacks

    turns = [partial(diagnose, has_stacks) for has_stacks in (True, False)]
    pairs = [[_rates(job, counter, each)[1:] for each in turns] for _ in range(arguments.scrapes)]
    for what, loss, margin in _losses(pairs):
        yield f"{what} lost to stacks in `diagnose`, % (±{margin:.1f})", loss, 1


def _losses(pairs):
    """Each comes with two standard errors."""
    for index, what in enumerate(("batches", "CPU time")):
        losses = [100 * (1 - sampled[index] / alone[index]) for sampled, alone in pairs]
        yield what, statistics.fmean(losses), 2 * statistics.stdev(losses) / len(losses) ** 0.5


def _rates(job, counter, meanwhile):
    def progress():
        return time.monotonic(), int.from_bytes(counter.read_bytes()), cpu_seconds(job)

    started, *before = progress()
    meanwhile()
    ended, *after = progress()
    return ended - started, *((now - then) / (ended - started) for now, then in zip(after, before, strict=True))


def _burst(pid):
    watcher, reader, bursts = StackWatcher(WINDOW_SECONDS, is_budgeted=True), HostReader(Roots(), ThreadIsolation()), ()
    watcher.ask([StackTarget(pid=pid, workers=tuple(children_of(pid)))])
    watcher.read(reader)
    watcher.close()  # It would start the next burst at once.
    while not (bursts := watcher.read(reader).bursts):
        watcher.pause(threading.Event(), 1)
    assert [each.trouble for each in bursts] == [None, None]
