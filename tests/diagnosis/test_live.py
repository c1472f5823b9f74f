"""The lab's stablest scenarios, with loader threads so that they need no PyTorch."""

import json
import os
import subprocess
import sys

import pytest

from tests.lab.rig import Rig, data_disk
from tests.nvml_double import H100
from tests.support.processes import GPUWHY, Process, eventually

pytestmark = pytest.mark.alone

THREADS = {"loader": "threads", "workers": 2, "helpers": True, "spin": False}


def test_three_jobs_get_three_verdicts(disk_folder, cleanup, make_gpus, serve):
    device = cleanup.enter_context(data_disk(disk_folder))
    jobs = {
        "storage_read": (THREADS | {"read": "direct", "decode_ms": 1}, {"read_mib_per_second": 8}),
        "network": (THREADS | {"server": True, "fetch_kib": 64, "server_think_ms": 400, "socket_timeout": 60}, {}),
        "cpu_quota": (THREADS | {"decode_ms": 30}, {"quota": 0.1}),
    }
    rigs = [Rig(cleanup, disk_folder, device, sys.executable, name) for name in jobs]
    gpus = make_gpus(*(H100 | {"utilization": 100, "busy_file": rig.busy_file, "pids": ""} for rig in rigs))
    for index, (rig, (settings, faults)) in enumerate(zip(rigs, jobs.values(), strict=True)):
        gpus.set(index, pids=rig.start(settings, {}, gpus.environment))
        rig.wait_until_running()
        rig.onset(faults)
    exporter = serve(gpus=gpus)

    def diagnosis():
        found = json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]
        assert [gpu["cause"] for gpu in found] == list(jobs)
        assert "I/O limit" in found[0]["action"]
        return found

    eventually(diagnosis)
    exporter.scrape_when(
        lambda scrape: all(scrape.get("gpu_lost_seconds_total", gpu=n, cause=c) > 1 for n, c in enumerate(jobs))
    )


SECRET = "hunter2-not-for-recordings"
BUSY = "open('/proc/self/comm', 'w').write('a) \\x1b[2J'); print('named', flush=True)\nwhile True: pass"


def test_a_process_is_recorded_and_diagnosed_without_a_gpu_and_without_its_secrets(cleanup, tmp_path):
    job = cleanup.enter_context(Process((sys.executable, "-c", BUSY, SECRET), tmp_path / "job.log", {"TOKEN": SECRET}))
    eventually(lambda: "named" in job.log)
    flags = ("--duration=5s", "--no-collector.nvml")
    subprocess.run([*GPUWHY, "record", tmp_path / "job.gpuwhy", f"--pid={job.popen.pid}", *flags], check=True)
    assert SECRET not in subprocess.check_output(["gzip", "-dc", tmp_path / "job.gpuwhy"], text=True)

    for source in ([f"--from={tmp_path}/job.gpuwhy"], [f"--pid={job.popen.pid}", *flags]):
        report = subprocess.check_output([*GPUWHY, "diagnose", *source], text=True, env=os.environ)
        assert f"a) \\x1b[2J (pid {job.popen.pid})" in report
        assert "main thread: " in report
        assert "Bottleneck: CPU" in report
