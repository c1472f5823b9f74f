"""Runs one job on the made-up GPU, and the real `gpuwhy diagnose` beside it."""

import contextlib
import json
import os
import signal
import struct
import subprocess
import time
from typing import NamedTuple

from tests.nvml_double import H100, NvmlDouble
from tests.support.processes import GPUWHY, Process, eventually

RING_BYTES = 512 * 16
LEDGER = struct.Struct("4d8d2i")
# A job counts as stepping steadily once it has queued this much work.
WARM_UP_SECONDS = 1
DUTY_ONLY_SECONDS = 4
SMALL_AND_OFFLINE = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "JAX_PLATFORMS": "cpu",
    "CUDA_VISIBLE_DEVICES": "",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


class Group(Process):
    """It ends together with its workers."""

    @property
    def has_ended(self):
        return self.popen.poll() is not None

    def __exit__(self, *_):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGTERM)
        # Python's resource tracker survives that signal, and removes the semaphores of spawned workers.
        time.sleep(0.3)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()


class Ledger(NamedTuple):
    """What stream.c keeps after the ring. Its times are those of the monotonic clock."""

    queued_seconds: float
    first_launch: float
    empty_at: float
    idle_charged: float
    idle: list[float]
    section: int
    pid: int

    @classmethod
    def read(cls, busy_file):
        values = LEDGER.unpack_from(busy_file.read_bytes(), RING_BYTES)
        return cls(*values[:4], list(values[4:-2]), *values[-2:])

    def idle_by_section(self, now):
        """Gives the seconds in which no work was queued. Section 0 is all that lies outside the others."""
        idle = self.idle.copy()
        idle[self.section] += max(now, self.empty_at) - self.first_launch - self.queued_seconds - self.idle_charged
        return idle


def made_up_gpu(job, folder, library):
    """Gives the GPU, its busy file, and the environment in which the job uses it."""
    busy_file = folder / "busy"
    busy_file.write_bytes(bytes(RING_BYTES + LEDGER.size))
    gpus = NvmlDouble(library, folder / "nvml.state", H100 | {"utilization": 100, "pids": "", "busy_file": busy_file})
    made_up = {"MADE_UP_BUSY_FILE": str(busy_file), "MADE_UP_KERNEL_MS": str(job.kernel_ms), "MADE_UP_WAIT": job.wait}
    return gpus, busy_file, SMALL_AND_OFFLINE | gpus.environment | made_up | {"TMPDIR": str(folder)}


def busy_share(busy_file, since):
    """If the ring has gone round since then, the share is that of the time which it still holds."""
    spans, now = list(struct.iter_unpack("dd", busy_file.read_bytes()[:RING_BYTES])), time.monotonic()
    since = max(since, min(start for start, _ in spans))
    return sum(max(min(end, now) - max(start, since), 0) for start, end in spans) / (now - since)


@contextlib.contextmanager
def running(job, script, python, library, environment, log_file):
    """Gives the GPU and its busy file once the job steps steadily."""
    gpus, busy_file, made_up = made_up_gpu(job, script.parent.parent, library)
    with Group((python, script), log_file, environment | made_up, cwd=script.parent, process_group=0) as process:
        gpus.set(0, pids=process.popen.pid)
        eventually(lambda: Ledger.read(busy_file).queued_seconds > WARM_UP_SECONDS or process.has_ended, 120)
        assert not process.has_ended, process.log[-2000:]
        yield gpus, busy_file
        assert not process.has_ended, process.log[-2000:]


def run_trial(job, script, python, library, environment, log_file, duty_only):
    """Gives the true busy share, and the diagnosis unless `duty_only` is set."""
    with running(job, script, python, library, environment, log_file) as (gpus, busy_file):
        start = time.monotonic()
        diagnosis = time.sleep(DUTY_ONLY_SECONDS) if duty_only else diagnose(gpus.environment)
        return busy_share(busy_file, start), diagnosis


def diagnose(environment, *flags):
    command = (*GPUWHY, "diagnose", "--json", *flags)
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=120)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)
