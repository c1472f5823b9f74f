"""Runs the loads of workload.py under an exporter, and checks what it says of each."""

import contextlib
import gzip
import json
import os
import re
import select
import shlex
import statistics
import subprocess
import sys
import time
from pathlib import Path

from tests.hardware import checks
from tests.hardware.plan import LOADS, SLOWDOWN, expected_seconds
from tests.hardware.raw_nvml import RawGpu, attempt
from tests.support.processes import GPUWHY, Exporter, Process

# Loads in which one momentary reading of nvidia-smi stands for the whole window.
STEADY = ("idle", "bf16", "memory_bound")


class Workload:
    def __init__(self, command, deadline):
        self._deadline = deadline
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def ask(self, line=None):
        if line:
            self._process.stdin.write(f"{line}\n".encode())
        ready = select.select([self._process.stdout], [], [], max(0, self._deadline - time.monotonic()))[0]
        answer = self._process.stdout.readline() if ready else b""
        if not answer:
            raise OSError("the workload ended or ran out of time; it needs PyTorch with CUDA, see --python")
        return json.loads(answer)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.communicate()


def nvidia_smi(uuid):
    def query(what):
        command = ["nvidia-smi", f"--id={uuid}", what, "--format=csv,noheader,nounits"]
        return subprocess.check_output(command, text=True, timeout=30).strip()

    fields = ["name", "driver_version", *checks.SMI_FIELDS]
    values = dict(zip(fields, query(f"--query-gpu={','.join(fields)}").split(", "), strict=True))
    return values | {"processes": len(query("--query-compute-apps=pid").splitlines())}


def recorder(folder, stand_in, names):
    file = folder / "loads.gpuwhy"
    file.unlink(missing_ok=True)
    note = "Made-up GPU, from the stand-in." if stand_in else f"The loads of `make hardware`: {', '.join(names)}."
    return Process((*GPUWHY, "record", file, "--duration=1h", "--window=5s", f"--note={note}"), folder / "record.log")


class Run:
    def __init__(self, arguments, report, exporter, workload, uuid, trace):
        self._arguments, self._report, self._exporter, self._workload = arguments, report, exporter, workload
        self._trace = trace
        self._uuid = uuid
        self._gpu = RawGpu(uuid)
        smi = nvidia_smi(uuid)
        self._is_hopper_or_newer = bool(re.search(r"\bG?[HB][123]00\b", smi["name"]))
        self._peak = arguments.peak_tflops or checks.peak_tflops(smi["name"])

    def load(self, name):
        if error := self._workload.ask(name).get("error"):
            self._report["checks"].append(checks.check(f"{name} runs", error, None, None if name == "fp8" else False))
            return
        points, until = [], time.monotonic() + self._arguments.seconds
        self._measure_under(name)
        while time.monotonic() < until or len(points) < 2:
            points.append({"load": name, **self._gpu.trace_point()})
            print(json.dumps(points[-1]), file=self._trace)
            time.sleep(0.25)
        smi = nvidia_smi(self._uuid)
        scrape = self._exporter.scrape()
        diagnosis = json.loads(self._exporter.fetch("/api/v1/diagnosis")[2])
        result = self._workload.ask("stop")
        print(
            json.dumps({"load": name, "result": result, "smi": smi, "scrape": scrape.text, **diagnosis}),
            file=self._trace,
        )

        recent = [point for point in points if point["monotonic"] > until - 5] or points
        # From Hopper on, a GPM that does not answer is a failure.
        has_gpm = self._is_hopper_or_newer or any(isinstance(point["gpm"], dict) for point in points)
        summary = self._summary(name, result, scrape, recent)
        if name in STEADY:
            self._report["checks"] += checks.against_smi(name, scrape, smi, self._uuid)
        self._report["checks"] += checks.against_workload(
            name, scrape, result, self._uuid, self._peak, has_gpm, summary["SM MHz"]
        )
        self._report["checks"].append(checks.compute_ratio(name, scrape, self._uuid, summary["GPM graphics %"]))
        self._report["checks"] += checks.verdict(name, scrape, self._uuid, has_gpm)
        self._report["loads"].append(summary)

    def _summary(self, name, result, scrape, points):
        def mean(value_of):
            values = [value for value in map(value_of, points) if isinstance(value, int | float)]
            return statistics.fmean(values) if values else None

        def gpm(metric_id):
            return mean(lambda point: point["gpm"].get(metric_id) if isinstance(point["gpm"], dict) else None)

        return {
            "load": name,
            "timed TFLOPS": result.get("flops_per_second", 0) / 1e12 or None,
            "timed GB/s": result.get("bytes_per_second", 0) / 1e9 or None,
            "timed duty": result["duty"],
            **{
                metric: scrape.get(f"gpu_{metric}_ratio", uuid=self._uuid)
                for metric in ("utilization", "compute", "mfu", "mfu_ceiling")
            },
            "SM MHz": mean(lambda point: point["sm_megahertz"]),
            "GPM graphics %": gpm(1),
            "GPM SM %": gpm(2),
            "GPM tensor %": gpm(5),
            "GPM DRAM %": gpm(10),
            "GPM PCIe TX MiB/s": gpm(20),
            "GPM PCIe RX MiB/s": gpm(21),
            "PcieThroughput RX KB/s": mean(lambda point: point["pcie_rx_kb"]),
        }

    def _measure_under(self, name):
        found = self._report["measurements"]
        if name == "bf16":
            command = [sys.executable, "-m", "tests.hardware.raw_nvml", self._uuid]
            without_root = subprocess.run(command, capture_output=True, text=True, timeout=30)
            found["GPM without root"] = json.loads(without_root.stdout or "null") or without_root.stderr[-300:]
            found["Fields by id"] = attempt(self._gpu.fields)
            found["Call latency under load (median, longest and CPU time, microseconds)"] = self._gpu.latencies()
        if name in ("idle", "fp32"):
            found[f"Sample ring at the start of {name}"] = attempt(self._gpu.ring)
        if name == "copy_to_gpu":
            found["Field 198 during a copy to the GPU"] = attempt(self._gpu.pcie_counter)


def run_loads(arguments, report, workload, uuid, reports_to, names):
    with (
        Exporter(arguments.out / "exporter.log", f"--client.socket={reports_to}") as exporter,
        recorder(arguments.out, report["stand_in"], names),
        gzip.open(arguments.out / "trace.jsonl.gz", "wt") as trace,
    ):
        print(json.dumps({"made_up": report["stand_in"]}), file=trace)
        run = Run(arguments, report, exporter, workload, uuid, trace)
        for name in names:
            print(f"Running {name}", flush=True)
            run.load(name)
        errors = exporter.scrape().get("source_errors_total", source="nvml")
        report["checks"].append(checks.close("NVML errors in the exporter", errors, 0, 0))


def slowdown(arguments, workload):
    """With, without, without and with an exporter at its defaults, so that a GPU that warms up cancels out."""
    rates = {True: [], False: []}
    for is_watched in (True, False, False, True):
        with Exporter(arguments.out / "slowdown.log", "--window=30s") if is_watched else contextlib.nullcontext():
            workload.ask("transformer")
            time.sleep(arguments.seconds / 2)
            rates[is_watched].append(workload.ask("stop")["flops_per_second"])
    percent = 100 * (1 - sum(rates[True]) / sum(rates[False]))
    return {"percent": percent, "FLOPS with gpuwhy": rates[True], "FLOPS without": rates[False]}


def run_all(arguments, report, names):
    command = shlex.split(arguments.workload or "") or [arguments.python, Path(__file__).with_name("workload.py")]
    os.environ["GPUWHY_SOCKET"] = reports_to = f"@gpuwhy-hardware-{os.getpid()}"
    limit = 100 + sum(expected_seconds(name, arguments) for name in names)
    with Workload(command, time.monotonic() + limit) as workload:
        hello = workload.ask()
        report["machine"]["torch"] = hello["torch"]
        if loads := [name for name in names if name in LOADS]:
            run_loads(arguments, report, workload, hello["uuid"], reports_to, loads)
        if SLOWDOWN in names:
            report["measurements"]["Slowdown of the transformer"] = slowdown(arguments, workload)
