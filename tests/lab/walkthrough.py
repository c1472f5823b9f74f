"""Runs the comparison in docs/slow-job.md, and keeps its recordings for the tests. It needs root and PyTorch.

Usage: python -m tests.lab.walkthrough PYTHON_WITH_TORCH
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tests import nvml_double
from tests.lab.rig import Rig, data_disk
from tests.support.processes import GPUWHY
from tests.support.tools import ROOT

with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gpuwhy-lab-") as name, contextlib.ExitStack() as stack:
    folder = Path(name)
    (folder / "out").mkdir()
    rig = Rig(stack, folder, stack.enter_context(data_disk(folder)), os.path.abspath(sys.argv[1]), "job")
    made_up = nvml_double.H100 | {"utilization": 100, "busy_file": rig.busy_file}
    gpus = nvml_double.NvmlDouble(nvml_double.build(folder), folder / "nvml.state", made_up)
    gpus.set(
        0,
        pids=rig.start(
            {"read": "direct", "workers": 1, "decode_ms": 62, "client": True, "spin": False}, {}, gpus.environment
        ),
    )
    rig.wait_until_running()
    (folder / "gpuwhy.yml").write_text("storage: {exclude_devices: 'z?ram.*', exclude_mountpoints: '/.+'}")

    def gpuwhy(*words):
        print("\n$ gpuwhy", *words, flush=True)
        watches = words[0] in ("diagnose", "record")
        flags = ("--config.file=gpuwhy.yml", f"--client.socket={folder}/out/client.sock") if watches else ()
        subprocess.run([*GPUWHY, *words, *flags], cwd=folder, env=os.environ | gpus.environment, check=True)

    def record(name):
        gpuwhy("record", f"{name}.gpuwhy", "--duration=40s", "--note=A real job on a made-up GPU.")
        shutil.copy(folder / f"{name}.gpuwhy", ROOT / "tests/tuning/recordings")

    rig.read_mib_per_second(15)
    gpuwhy("diagnose")
    record("before")
    record("before_again")
    gpuwhy("bench", "storage", "data", "--need=80MiB/s", "--size=128MiB")
    rig.read_mib_per_second(500)
    record("after")
    gpuwhy("compare", "before.gpuwhy", "after.gpuwhy")
