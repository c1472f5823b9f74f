"""Records what `gpuwhy serve --demo` plays: small real jobs under real faults, on stand-in GPUs. It needs root."""

import contextlib
import json
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpuwhy.recording import demo
from tests import nvml_double
from tests.lab.rig import Rig, data_disk
from tests.nvml_double import HGX_H100, MIB
from tests.support.processes import GPUWHY, Process

NOTE = (
    "Demo: everything about the GPUs is made up, and so are the Slurm jobs and their tokens."
    " CPU, memory, storage and network readings are real, from small jobs under real faults."
)
SECONDS = 240
JOB = {"loader": "threads", "decode_ms": 1, "client": True, "spin": False}
READER = JOB | {"read": "direct", "read_kib": 1024}
# Slurm job and settings.
GPUS = (
    (4711, JOB),
    (4711, JOB),
    (4712, READER),
    (4712, READER),
    (4713, JOB | {"decode_ms": 12}),
    (4714, JOB | {"server": True, "fetch_kib": 256}),
    (4715, JOB),
    (4716, JOB | {"main_sleep_ms": 35}),
)
HOT, COOL = ({"sm_clock": 1100, "throttle_reasons": 0x20, "temperature": 88}, {"sm_clock": 1830, "temperature": 61})


def story(rigs, gpus):
    """By second. The readers stay starved, so that alerts can fire; the rest ends as it began."""
    return {
        0: lambda: [rigs[index].read_mib_per_second(7) for index in (2, 3)],
        25: lambda: rigs[4].quota(0.1),
        70: lambda: rigs[5].megabits(18),
        110: lambda: gpus.set(6, **HOT),
        120: lambda: rigs[4].quota(2),
        165: lambda: rigs[5].megabits(1000),
        200: lambda: gpus.set(6, throttle_reasons=0, **COOL),
    }


def record(stack, folder):
    device = stack.enter_context(data_disk(folder))
    rigs = [Rig(stack, folder, device, sys.executable, f"job{index}") for index in range(len(GPUS))]
    made_up = HGX_H100 | COOL | {"utilization": 94, "pids": "", "throttle_reasons": 0, "memory_used": 44_000 * MIB}
    gpus = nvml_double.NvmlDouble(
        nvml_double.build(folder), folder / "nvml.state", *(made_up | {"busy_file": rig.busy_file} for rig in rigs)
    )
    for name in ("out", "jobs"):
        (folder / name).mkdir()
    for index, (rig, (slurm_job, settings)) in enumerate(zip(rigs, GPUS, strict=True)):
        gpus.set(index, pids=rig.start(settings, {}, gpus.environment))
        rig.wait_until_running()
        (folder / f"jobs/{index}").write_text(f"{slurm_job}\n")
    config = {
        "attribution": {"job_mapping_dir": f"{folder}/jobs", "user_names": False},
        "storage": {"exclude_devices": "z?ram.*", "exclude_mountpoints": "/.+"},
    }
    (folder / "gpuwhy.yml").write_text(json.dumps(config))
    flags = (f"--config.file={folder}/gpuwhy.yml", f"--client.socket={folder}/out/client.sock", "--no-collector.kmsg")
    command = (*GPUWHY, "record", folder / "demo", f"--duration={SECONDS}s", f"--note={NOTE}", *flags)
    recorder, started = stack.enter_context(Process(command, folder / "log", gpus.environment)), time.monotonic()
    for second, act in story(rigs, gpus).items():
        time.sleep(max(started + second - time.monotonic(), 0))
        act()
    assert recorder.popen.wait() == 0, recorder.log
    demo.FILE.write_bytes((folder / "demo").read_bytes())


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gpuwhy-lab-") as name, contextlib.ExitStack() as stack:
        record(stack, Path(name))
