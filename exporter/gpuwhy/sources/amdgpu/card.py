"""Reads one AMD GPU from its sysfs folder: https://docs.kernel.org/gpu/amdgpu/index.html"""

import os
import random
import re
import threading
from dataclasses import replace

from gpuwhy.model.gpu import Gpu, GpuProduct, shares_host_memory
from gpuwhy.model.gpu_health import GpuHealth
from gpuwhy.model.metric import Breakdown, known
from gpuwhy.sources import pci
from gpuwhy.sources.activity import Integral
from gpuwhy.sources.amdgpu.sensors import Sensors, at_power_limit, memory_errors
from gpuwhy.sources.host_reader import HostReader, SourceError
from gpuwhy.sources.job.task import read_count, text_or_empty

_ACTIVITY_FILES = {"busy": "gpu_busy_percent", "memory": "mem_busy_percent"}
_SAMPLE_SECONDS = 0.25
# Health is read seldom, because the driver has to ask the firmware for the error counts.
_READS_PER_HEALTH_CHECK = 15
# This maps a link's speed in GT/s to its PCIe generation.
_GENERATIONS = {"2.5": 1, "5.0": 2, "8.0": 3, "16.0": 4, "32.0": 5, "64.0": 6}


class Card:
    def __init__(self, reader: HostReader, index: int, address: str, folder: str) -> None:
        self._reader, self._folder = reader, folder
        serial = reader.text(f"{folder}/unique_id")
        self._identity = Gpu(
            gpu=index,
            uuid=f"GPU-{serial if serial and serial.strip('0') else address}",
            product=GpuProduct(
                model=reader.text(f"{folder}/product_name") or f"AMD {reader.text(f'{folder}/device') or 'GPU'}",
                # The driver that comes with the kernel has no version of its own.
                driver_version=reader.text(f"{reader.roots.sysfs}/module/amdgpu/version")
                or reader.text(f"{reader.roots.procfs}/sys/kernel/osrelease")
                or "",
                pci_bus_id=address,
            ),
            aliases=(address,),
        )
        self._link_folder = _upstream_port(reader, folder)
        self._sensors = Sensors(reader, folder)
        self._activity = Integral()
        self._reads = 0
        self._health, self._ecc = GpuHealth(), Breakdown()
        self._closed = threading.Event()
        self._add_activity()
        threading.Thread(target=self._sample, name=f"amdgpu {address}", daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def read(self) -> Gpu:
        reader, folder = self._reader, self._folder
        observed, active = self._activity.observed, self._activity.totals
        gpu = replace(
            self._identity,
            answered=True,
            busy_seconds_total=active.get("busy"),
            active_seconds_total=known(memory=active.get("memory")),
            observed_seconds_total=observed,
        )
        if self._is_suspended():
            return gpu
        busy = reader.count(f"{folder}/gpu_busy_percent", highest=100)
        (draw, limit), (temperatures, is_hot) = self._sensors.power(), self._sensors.temperatures()
        # The VRAM figures are no sign of life, because the driver keeps them itself, even for a dead GPU.
        if busy is None and draw is None and not temperatures:
            raise SourceError("it answers no query")
        if self._reads % _READS_PER_HEALTH_CHECK == 0:
            self._health, self._ecc = self._read_health(), memory_errors(reader, folder)
        self._reads += 1
        size = None if shares_host_memory(gpu.model) else reader.count(f"{folder}/mem_info_vram_total", highest=2**50)
        used = reader.count(f"{folder}/mem_info_vram_used", highest=size) if size else None
        return replace(
            gpu,
            health=self._health,
            memory_size_bytes=size or None,
            memory_used_bytes=used,
            memory_free_bytes=size - used if size and used is not None else None,
            power_watts=draw,
            power_limit_watts=limit,
            temperature_celsius=temperatures,
            clock_hertz=self._sensors.clocks(),
            max_clock_hertz=self._sensors.max_clocks,
            throttled=known(at_power_limit=at_power_limit(draw, limit), at_thermal_limit=is_hot),
            pcie_generation=known(**{link: self._generation(link) for link in ("current", "max")}),
            pcie_lanes=known(**{link: self._lanes(link) for link in ("current", "max")}),
            ecc_errors_total=self._ecc,
            ecc_uncorrected_errors=self._ecc.get("uncorrected"),
        )

    def _read_health(self) -> GpuHealth:
        # The file has one line for each bad page, which ends in R (retired), P (pending) or F (failed).
        pages = self._reader.text(f"{self._folder}/ras/gpu_vram_bad_pages")
        marks = re.findall(r": ([RPF])$", pages or "", re.MULTILINE)
        return GpuHealth(
            retired_pages={} if pages is None else {"uncorrected": marks.count("R")},
            memory_repair_pending=None if pages is None else "P" in marks,
            memory_repair_failed=None if pages is None else "F" in marks,
            pcie_replays_total=self._reader.count(f"{self._folder}/pcie_replay_count"),
        )

    def _generation(self, link: str) -> int | None:
        return _GENERATIONS.get((self._reader.text(f"{self._link_folder}/{link}_link_speed") or "").partition(" ")[0])

    def _lanes(self, link: str) -> int | None:
        lanes = self._reader.count(f"{self._link_folder}/{link}_link_width")
        # An unknown width reads as 255.
        return lanes if lanes and lanes <= 32 else None

    def _is_suspended(self) -> bool:
        """Returns whether the GPU is powered down at idle. Reading a sensor would then wake it, or fail."""
        return text_or_empty(f"{self._folder}/power/runtime_status") == "suspended\n"

    def _sample(self) -> None:
        """Samples the load until the card is closed, since the driver keeps no history of it.

        The times are random, so that they cannot fall in step with a job and miss its pauses.
        """
        while not self._closed.wait(_SAMPLE_SECONDS * random.uniform(0.5, 1.5)):
            self._add_activity()

    def _add_activity(self) -> None:
        percents: dict[str, int | None] = {"busy": 0}
        if not self._is_suspended():
            percents = {name: read_count(f"{self._folder}/{file}") for name, file in _ACTIVITY_FILES.items()}
        self._activity.add({name: each / 100 for name, each in percents.items() if each is not None and each <= 100})


def _upstream_port(reader: HostReader, folder: str) -> str:
    """Returns the sysfs folder of the card's outermost PCI device, which has the link to the host.

    The GPU itself sits behind a PCIe switch on the card, and that inner link always runs at its maximum.
    """
    folder = os.path.realpath(folder)
    while reader.text(f"{os.path.dirname(folder)}/vendor") == pci.AMD:
        folder = os.path.dirname(folder)
    return folder
