"""Builds and steers the stand-in for NVIDIA's library. Everything that it reports is made up."""

import os
import subprocess
import time
from importlib.metadata import files
from pathlib import Path

MIB = 2**20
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

    def set_driver(self, **values):
        self._state |= values
        draft = self._file.with_suffix(".draft")
        lines = (f"{key} {value}\n" for key, value in self._state.items() if value is not None)
        draft.write_text("".join(lines), errors="surrogateescape")
        draft.replace(self._file)
        # Longer than the library trusts its copy, and than a tick of the file's time stamp.
        time.sleep(0.005)
