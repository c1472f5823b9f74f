"""What gpuwhy costs with its defaults, beside node_exporter and nvitop-exporter. It needs root."""

import argparse
import contextlib
import http.client
import json
import os
import random
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from prometheus_client.exposition import choose_encoder
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families

from gpuwhy.web.exposition import Families
from tests import nvml_double
from tests.bench import alertness, recording, stacks
from tests.bench.node import LIGHT, STARVED, Node, cpu_seconds, pss_mebibytes, send, starved_jobs
from tests.lab.rig import CORES, Group
from tests.support.processes import GPUWHY, Exporter, Process, eventually, fetch, free_port

SCRAPE_SECONDS, _TIMED_SCRAPES = 15, 50
# Each turn starts with the reads that fell due meanwhile, so a shorter one would overstate the cost.
_TURN_SECONDS = 5
_HEADERS = {"Accept": "application/openmetrics-text;version=1.0.0,text/plain;q=0.5", "Accept-Encoding": "gzip"}


def scrape_seconds(process):
    """On a connection that stays open, as Prometheus's does."""
    connection = vars(process).setdefault("connection", http.client.HTTPConnection(process.address, timeout=60))
    started = time.perf_counter()
    connection.request("GET", "/metrics", headers=_HEADERS)
    answer = connection.getresponse()
    assert (answer.status, bool(answer.read())) == (200, True)
    return time.perf_counter() - started


def cpu_percent(processes, scrapes):
    """After one window, so that it is full."""

    def run(count):
        started, before = time.monotonic(), [cpu_seconds(each) for each in processes]
        for number in range(1, count + 1):
            for each in processes:
                scrape_seconds(each)
            time.sleep(started + number * SCRAPE_SECONDS - time.monotonic())
        spent = [cpu_seconds(each) - then for each, then in zip(processes, before, strict=True)]
        return [100 * each / (count * SCRAPE_SECONDS) for each in spent]

    run(2)
    return run(scrapes)


def causes(exporter):
    return [gpu["cause"] for gpu in json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]]


def healthy(stack, folder, arguments):
    node = Node(stack, folder, [(LIGHT | {"helpers": True}, {})] * 8, starved=False)
    exporters = ours, node_exporter, _ = node.gpuwhy(), node.node_exporter(), node.nvitop(arguments.python)
    blind = node.gpuwhy("--no-collector.nvml")
    *cpu, without_gpus = cpu_percent([*exporters, blind], arguments.scrapes)
    blind.__exit__()  # it shares pages with the other, whose PSS would look smaller
    assert causes(ours) == ["none"] * 8
    print_costs(cpu, exporters)
    print(f"  of gpuwhy's CPU, {without_gpus:.2f} remain with --no-collector.nvml")
    yield "CPU against both peers", cpu[0] / sum(cpu[1:]), 0.35
    yield "memory (PSS), MiB", pss_mebibytes(ours), 65
    times = {ours: [], node_exporter: []}
    for _ in range(_TIMED_SCRAPES):
        for process, seconds in times.items():
            time.sleep(random.uniform(0.5, 0.6))
            seconds.append(1000 * scrape_seconds(process))
    own, theirs = map(statistics.median, times.values())
    yield f"median scrape time: {own:.1f} against {theirs:.1f} ms", own / theirs, 0.5
    print(f"  prometheus-client alone would take {1000 * plain_writing_seconds(ours):.1f} ms to write that scrape")


def plain_writing_seconds(exporter):
    """The time to build and write every series anew at each scrape, which `web/exposition.py` avoids."""
    parsed = list(text_string_to_metric_families(exporter.fetch("/metrics")[2].decode()))

    def write():
        started, families = time.perf_counter(), Families()
        for each in parsed:
            families.append(family := Metric(each.name, each.documentation, each.type))
            for sample in each.samples:
                family.add_sample(sample.name, dict(sample.labels), sample.value)
        choose_encoder(_HEADERS["Accept"])[0](families)
        return time.perf_counter() - started

    return statistics.median(write() for _ in range(9))


def one_gpu(stack, folder, arguments):
    node = Node(stack, folder, [(LIGHT | {"helpers": True}, {})], starved=False)
    exporters = node.gpuwhy(), node.node_exporter(), node.nvitop(arguments.python)
    cpu = cpu_percent(exporters, arguments.scrapes)
    print_costs(cpu, exporters)
    yield "CPU against both peers, with one GPU", cpu[0] / sum(cpu[1:]), 0.7


def print_costs(cpu, exporters):
    print("  % of a core: gpuwhy {:.2f}, node_exporter {:.2f}, nvitop-exporter {:.2f}".format(*cpu))
    print("  MiB: gpuwhy {:.0f}, node_exporter {:.0f}, nvitop-exporter {:.0f}".format(*map(pss_mebibytes, exporters)))


def starved(stack, folder, arguments):
    ours = Node(stack, folder, starved_jobs(2000)).gpuwhy("--collector.stacks", f"--history.path={folder}/history")
    yield "CPU with 8 starved GPUs and 2,000 threads, %", cpu_percent([ours], arguments.scrapes)[0], 3
    yield "wrong verdicts", sum(map(str.__ne__, causes(ours), [*STARVED] * 2)), 0
    yield "memory (PSS) then, MiB", pss_mebibytes(ours), 65


def growth(_, folder, arguments):
    cpu = []
    for times in (1, 10):
        (folder / str(times)).mkdir()
        with contextlib.ExitStack() as stack:
            ours = Node(stack, folder / str(times), starved_jobs(400 * times), times).gpuwhy()
            cpu += cpu_percent([ours], arguments.scrapes // 3)
    yield "CPU at ten times the input: {1:.1f} against {0:.1f}%".format(*cpu), cpu[1] / cpu[0], 10


def slowdown(stack, folder, arguments):
    """One job runs on, while the exporter takes turns at running and at being stopped."""
    os.sched_setaffinity(0, CORES)
    gpus = nvml_double.NvmlDouble(
        nvml_double.build(folder), folder / "state", nvml_double.HGX_H100 | {"utilization": 50}
    )
    command = (arguments.python, Path(__file__).with_name("loader_job.py"), folder / "batches", 3)
    job = stack.enter_context(Group(command, folder / "job.log", gpus.environment))
    gpus.set(0, pids=job.popen.pid)
    ours = stack.enter_context(Exporter(folder / "log", "--window=30s", environment=gpus.environment))
    stack.callback(send, ours, signal.SIGCONT)
    eventually(lambda: causes(ours) == ["cpu_loader"])

    def progress():
        return time.monotonic(), int.from_bytes((folder / "batches").read_bytes()), cpu_seconds(job)

    def rates(signal_number):
        started, *before = progress()
        send(ours, signal_number)
        if signal_number == signal.SIGCONT and random.random() < _TURN_SECONDS / SCRAPE_SECONDS:
            scrape_seconds(ours)
        time.sleep(started + _TURN_SECONDS - time.monotonic())
        ended, *after = progress()
        return [(now - then) / (ended - started) for now, then in zip(after, before, strict=True)]

    pairs = [(rates(signal.SIGCONT), rates(signal.SIGSTOP)) for _ in range(5 * arguments.scrapes)]
    # Batches are what counts, but they follow the machine's own changes of speed. CPU time does not.
    for index, what in enumerate(("batches", "CPU time")):
        losses = [100 * (1 - beside[index] / alone[index]) for beside, alone in pairs]
        margin = 2 * statistics.stdev(losses) / len(losses) ** 0.5
        yield f"{what} that a DataLoader job loses, % (±{margin:.1f}, {len(pairs)} pairs)", statistics.fmean(losses), 1


def start(stack, folder, _):
    node = Node(stack, folder, [(LIGHT, {})] * 8)

    def to_first_metrics():
        address, started = f"127.0.0.1:{free_port()}", time.monotonic()
        command = (*GPUWHY, "serve", f"--web.listen-address={address}", *node.tree.flags)
        with Process(command, folder / "log", node.gpus.environment):
            while time.monotonic() < started + 30:
                with contextlib.suppress(OSError):
                    if fetch(f"http://{address}/metrics")[2].count(b"\ngpuwhy_gpu_power_watts{") == 8:
                        break
                time.sleep(0.02)
            return time.monotonic() - started

    def to_help():
        started = time.monotonic()
        subprocess.run([*GPUWHY, "--help"], capture_output=True, check=True)
        return time.monotonic() - started

    yield "start to the GPUs' first metrics, s", statistics.median(to_first_metrics() for _ in range(5)), 2
    yield "gpuwhy --help, s", statistics.median(to_help() for _ in range(5)), 0.3


def main():
    parts = {
        part.__name__: part
        for part in (
            healthy,
            one_gpu,
            starved,
            alertness.alertness,
            growth,
            slowdown,
            start,
            recording.day_of_recording,
            stacks.stacks_cpu,
            stacks.stacks_slowdown,
            stacks.stacks_diagnose,
        )
    }
    parser = argparse.ArgumentParser(prog="python -m tests.bench.cost", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a Python that has nvitop-exporter and torch")
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--beside", type=os.path.abspath, help="for `alertness`: another checkout's exporter folder")
    parser.add_argument("--scrapes", type=int, default=9, help="how long to measure, in scrapes of 15 s")
    arguments, misses = parser.parse_args(), 0
    if os.geteuid() != 0:
        sys.exit("the jobs run in cgroups of their own; run it as root")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in arguments.only or parts:
        with (
            tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gpuwhy-bench-") as folder,
            contextlib.ExitStack() as stack,
        ):
            for measure, value, limit in parts[name](stack, Path(folder), arguments):
                print(f"{measure:62}{value:7.2f}   {'within' if value <= limit else 'MISSES'} {limit:g}", flush=True)
                misses += value > limit
    return misses


if __name__ == "__main__":
    sys.exit(main())
