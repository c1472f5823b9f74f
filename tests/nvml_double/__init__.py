"""Builds and steers the stand-in for NVIDIA's library. What it reports is made up, or played back from a real GPU."""

import math
import os
import struct
import subprocess
import tempfile
import time
from importlib.metadata import files
from pathlib import Path

from tests.nvml_double.startup import startup
from tests.nvml_double.traces import SAMPLE_PERIOD

MIB = 2**20
_TIMELINE_ENTRY = struct.Struct("d56s")
LOST = "!15"

# In NVML's own units: mW, mJ, MHz, ns and percent.
H100 = {
    "name": "NVIDIA H100 80GB HBM3",
    "utilization": 90,
    "memory_utilization": 40,
    "memory_total": 80_000 * MIB,
    "memory_reserved": 480 * MIB,
    "memory_used": 39_520 * MIB,
    "power": 612_500,
    "power_limit": 700_000,
    "default_power_limit": 700_000,
    "persistence": 1,
    "compute_capability": 90,
    "energy": 5_000_000,
    "temperature": 61,
    "sm_clock": 1647,
    "max_sm_clock": 1980,
    "memory_clock": 2619,
    "max_memory_clock": 2619,
    "throttle_reasons": 0x4,
    "pids": os.getpid(),
    "field_3": 7,
    "field_4": 0,
    "field_74": 12_500_000_000,
    "field_76": 0,
    "field_82": 70,
    "field_269": 1_000_000_000,
    "field_270": 2_000_000_000,
    "field_271": 3_000_000_000,
    "gpm": 1,
    "gpm_2": 85,
    "gpm_5": 60,
    "gpm_10": 30,
    "gpm_12": 5,
    "gpm_20": 10,
    "gpm_21": 200,
    "pcie_generation": 5,
    "max_pcie_generation": 5,
    "lanes": 16,
    "max_lanes": 16,
    "field_94": 150,
    "field_230": 0,
    "remapped_rows": "2 0 0 0",
    "event_types": 0xF,
}
ALL_LINKS = 0xFFFFFFFF
HGX_H100 = H100 | {
    "nvlinks": "1" * 18,
    "fabric": "3 0 0 0",
    f"field_138_{ALL_LINKS}": 4000,
    f"field_139_{ALL_LINKS}": 3000,
    "field_161": 5,
    "field_161_17": 6,
    "field_162": 0,
    "field_163": 1,
}
# As the real one of tests/gpu_runs, while a process holds it and gives it no work.
IDLE_H200 = H100 | {
    "name": "NVIDIA H200",
    "memory_total": 143_771 * MIB,
    "memory_reserved": 615 * MIB,
    "memory_used": 621 * MIB,
    "power": 121_700,
    "sm_clock": 1980,
    "memory_clock": 3201,
    "max_memory_clock": 3201,
    "throttle_reasons": 0,
    "mps_pids": "",
    "process_utilization": 1,
    **dict.fromkeys(("utilization", "memory_utilization", "gpm_2", "gpm_5", "gpm_10", "gpm_12"), 0),
    **dict.fromkeys(("gpm_20", "gpm_21"), 1),
}
A100 = {key: value for key, value in H100.items() if not key.startswith("gpm")} | {
    "name": "NVIDIA A100-SXM4-80GB",
    "compute_capability": 80,
    "sm_clock": 1410,
    "max_sm_clock": 1410,
    "gpm": 0,
}


def build(folder, old_driver=False):
    header = next(file for file in files("nvidia-nvml-dev") if file.name == "nvml.h").locate()
    source = Path(__file__).with_name("nvml_double.c")
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-Wno-deprecated-declarations", "-Wno-format-truncation"]
    flags += ["-isystem", header.parent, *(["-DOLD_DRIVER"] if old_driver else [])]
    subprocess.run(["cc", *flags, source, "-o", folder / "libnvidia-ml.so.1", "-lm"], check=True)
    return folder


class NvmlDouble:
    def __init__(self, library_folder, state_file, *gpus, driver="580.105.08"):
        self.environment = {"LD_LIBRARY_PATH": str(library_folder), "NVML_DOUBLE_STATE": str(state_file)}
        self._file = state_file
        self._state = {}
        self.set_driver(driver=driver, count=len(gpus))
        for index, values in enumerate(gpus):
            self.set(index, **{"uuid": f"GPU-made-up-{index}", "pci_bus": 0x1B + index, "minor": index} | values)

    def set(self, gpu, **values):
        """None makes a value unsupported."""
        self.set_driver(**{f"{gpu}.{key}": value for key, value in values.items()})

    def set_mig(self, gpu, slot, **values):
        self.set(100 * (gpu + 1) + slot, **values)

    def play(self, gpu, trace, seconds=0, pids=()):
        """Plays a Trace, as often as it takes to fill `seconds`. `pids` take the parts of its processes, in order."""
        turns = max(math.ceil(seconds / trace.seconds), 1)
        series = trace.series | {f"process_busy_{pid}": each for pid, each in zip(pids, trace.processes, strict=False)}
        series = {
            key: [(turn * trace.seconds + at, value) for turn in range(turns) for at, value in each]
            for key, each in series.items()
        }
        # The time at the power cap follows its flag, and stays counted after the end.
        capped, counts = self._state.get(f"{gpu}.field_74") or 0, []
        reasons = series["throttle_reasons"]
        for (at, bits), (until, _) in zip(reasons, [*reasons[1:], (turns * trace.seconds, 0)], strict=True):
            counts.append((at, capped))
            capped += round((until - at) * 1e9) * bool(bits & 0x4)
        listed = {"pids": " ".join(map(str, pids))} if pids else {}
        return self.follow(gpu, turns * trace.seconds, series | {"field_74": counts}, field_74=capped, **listed)

    def start_up(self, gpu, seconds=8, without_process=2, seed=0):
        """First no process, then `seconds` of a job's start, and then the steady work that the GPU's keys describe."""
        prefix = f"{gpu}."
        steady = {key.removeprefix(prefix): value for key, value in self._state.items() if key.startswith(prefix)}
        series = startup(steady, seconds, without_process, seed)
        return self.follow(gpu, without_process + seconds, series, keeps_the_past=False)

    def follow(self, gpu, seconds, series, keeps_the_past=True, **afterwards):
        """For `seconds`, each key follows its (seconds from the start, value) pairs. Earlier timelines end.

        It starts with the ring's next sample, and gives its start and end on the monotonic clock.
        """
        start = math.ceil(time.monotonic() / SAMPLE_PERIOD) * SAMPLE_PERIOD
        files = {key: None for key in self._state if key.startswith(f"{gpu}.") and key.endswith("_timeline")}
        for key, pairs in series.items():
            past = self._state.get(f"{gpu}.{key}", self._state.get(f"{gpu}.utilization") if key == "gpm_1" else 0)
            entries = [(-1, past or 0)] * keeps_the_past + [*pairs, (seconds, "")]
            if any(len(str(value)) >= _TIMELINE_ENTRY.size - 8 for _, value in entries):
                raise ValueError(f"a value of {key} is too long for a timeline")
            descriptor, files[f"{gpu}.{key}_timeline"] = tempfile.mkstemp(".timeline", dir=self._file.parent)
            with open(descriptor, "wb") as file:
                os.fchmod(descriptor, 0o644)  # the reader may be another user
                file.writelines(_TIMELINE_ENTRY.pack(start + at, str(value).encode()) for at, value in entries)
        self.set_driver(**files, **{f"{gpu}.{key}": value for key, value in afterwards.items()})
        return start, start + seconds

    def set_driver(self, **values):
        self._state |= values
        draft = self._file.with_suffix(".draft")
        lines = (f"{key} {value}\n" for key, value in self._state.items() if value is not None)
        draft.write_text("".join(lines), errors="surrogateescape")
        draft.replace(self._file)
        # Longer than the library trusts its copy, and than a tick of the file's time stamp.
        time.sleep(0.005)
