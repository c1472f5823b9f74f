"""Samples a job's GPU and threads beside the exporter, into the form of tests/gpu_runs/RUN/raw.json.gz."""

import contextlib
import time
from pathlib import Path

import pynvml

from tests.hardware.raw_nvml import attempt
from tests.nvml_double.traces import GPM_IDS

_PROC = Path("/proc")
_TICK, _TICKS_PER_GPU_POINT, _TICKS_PER_SEARCH = 0.1, 5, 20


def _family(pid):
    """Loader workers are children, or grandchildren under a fork server."""
    parents = {
        int(file.parent.name): _text(file).rpartition(") ")[2].split()[1:2] for file in _PROC.glob("[0-9]*/stat")
    }
    family = [pid]
    for member in family:
        family += [each for each, parent in parents.items() if parent == [str(member)] and each not in family]
    return family


def _text(file):
    """Empty where the kernel lacks the file, or keeps it from this user."""
    try:
        return file.read_text(errors="replace").strip()
    except OSError:
        return ""


class JobTrace:
    def __init__(self, gpu, pid):
        self._gpu, self._pid = gpu, pid
        self._raw = {"threads": [], "gpu": [], "names": {}, "errors": [], "pid": pid}
        self._last_seen, self._shares_since = {}, 0

    def sample_for(self, seconds):
        started, tick = time.monotonic(), 0
        while (at := time.monotonic() - started) < seconds:
            if tick % _TICKS_PER_SEARCH == 0:
                pids = _family(self._pid)
            if tick % _TICKS_PER_GPU_POINT == 0:
                self._sample_gpu(time.monotonic() - started)
            for pid in pids:
                self._sample_threads(pid, round(at, 2))
            tick += 1
            time.sleep(_TICK - (time.monotonic() - started) % _TICK)
        return self._raw | {"seconds": float(seconds)}

    def _sample_threads(self, pid, at):
        with contextlib.suppress(OSError):  # the process has ended
            for task in (_PROC / f"{pid}/task").iterdir():
                head, _, tail = _text(task / "stat").rpartition(") ")
                if not tail:
                    continue
                call = _text(task / "syscall").partition(" ")[0]
                seen = [tail[0], _text(task / "schedstat"), _text(task / "wchan"), call]
                self._raw["names"][task.name] = [pid, head.partition("(")[2]]
                if self._last_seen.get(task.name) != seen:
                    self._last_seen[task.name] = seen
                    self._raw["threads"].append([at, int(task.name), *seen])

    def _sample_gpu(self, at):
        handle = self._gpu.handle
        since, self._shares_since = self._shares_since, time.time_ns() // 1000
        shares = self._or(attempt(pynvml.nvmlDeviceGetProcessUtilization, handle, since), [])
        point = {
            "at": round(at, 3),
            "utilization": self._or(attempt(lambda: pynvml.nvmlDeviceGetUtilizationRates(handle).gpu)),
            "sm_mhz": self._or(attempt(pynvml.nvmlDeviceGetClockInfo, handle, pynvml.NVML_CLOCK_SM)),
            "milliwatts": self._or(attempt(pynvml.nvmlDeviceGetPowerUsage, handle)),
            "reasons": self._or(attempt(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, handle)),
            "used_bytes": self._or(attempt(lambda: pynvml.nvmlDeviceGetMemoryInfo(handle).used)),
            "ring": self._or(self._gpu.new_samples(), []),
            "by_process": [[each.pid, each.smUtil, each.memUtil] for each in shares if each.pid],
        }
        if gpm := self._or(attempt(self._gpu.gpm, tuple(GPM_IDS.values()))):
            point["gpm"] = {name: round(gpm[number], 2) for name, number in GPM_IDS.items() if number in gpm}
        self._raw["gpu"].append(point)

    def _or(self, answer, otherwise=None):
        """Each error is noted once. "Not Found" only says that nothing is new."""
        if not isinstance(answer, str):
            return answer
        if answer not in (*self._raw["errors"], "error: Not Found"):
            self._raw["errors"].append(answer)
        return otherwise
