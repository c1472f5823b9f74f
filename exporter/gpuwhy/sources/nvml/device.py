"""Reads one GPU."""

import time
from typing import Any

import pynvml

from gpuwhy.model.gpu import Gpu, GpuProduct
from gpuwhy.model.metric import Breakdown, known
from gpuwhy.sources.nvml.calls import Calls, GpuLostError, as_text, union_value
from gpuwhy.sources.nvml.duty import SampleRing
from gpuwhy.sources.nvml.gpm import Gpm
from gpuwhy.sources.nvml.throttle import REASON_BITS, time_fields
from gpuwhy.sources.parsing import scaled
from gpuwhy.sources.probe import Probe

# The ring holds about 10 s. After a longer pause nothing is known about most of it.
_LONGEST_INTERVAL = 10.0
# The process list is a thousand times dearer than other calls, and takes a lock that jobs need.
_READS_PER_PROCESS_LIST = 3
_LARGEST_COUNTER = 2**63 - 256
_CLOCKS = {"sm": pynvml.NVML_CLOCK_SM, "memory": pynvml.NVML_CLOCK_MEM}
_ECC_FIELDS = {
    "corrected": pynvml.NVML_FI_DEV_ECC_SBE_VOL_TOTAL,
    "uncorrected": pynvml.NVML_FI_DEV_ECC_DBE_VOL_TOTAL,
}


class Device:
    def __init__(self, probe: Probe, index: int, driver_version: str) -> None:
        self._index = index
        self._call = call = Calls(probe, index)
        self._handle = handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        self._uuid = as_text(call(pynvml.nvmlDeviceGetUUID, handle))
        if not self._uuid:
            raise GpuLostError("it gives no UUID")
        pci = call(pynvml.nvmlDeviceGetPciInfo, handle)
        self._product = GpuProduct(
            model=as_text(call(pynvml.nvmlDeviceGetName, handle)),
            driver_version=driver_version,
            # NVML pads the domain to 8 digits; sysfs and lspci use 4.
            pci_bus_id="" if pci is None else f"{pci.domain:04x}:{pci.bus:02x}:{pci.device:02x}.0",
        )
        self._max_clocks = self._clocks(pynvml.nvmlDeviceGetMaxClockInfo)
        self._throttle_fields = time_fields(driver_version)
        self._rings = {"busy": SampleRing(), "memory": SampleRing()}
        self._gpm = Gpm(call, handle)
        self._active: Breakdown = {}
        self._observed: Breakdown = {}
        self._read_at: float | None = None
        self._reads = 0
        self._pcie_bytes: Breakdown = {}
        self._pids: tuple[int, ...] | None = None
        self._link: tuple[Breakdown, Breakdown] = ({}, {})

    def close(self) -> None:
        self._gpm.close()

    def read(self) -> Gpu:
        call, handle = self._call, self._handle
        has_activity = self._add_activity()
        if self._reads % _READS_PER_PROCESS_LIST == 0:
            listings = (
                pynvml.nvmlDeviceGetComputeRunningProcesses_v3,
                pynvml.nvmlDeviceGetComputeRunningProcesses_v2,
            )
            processes = call.first(listings, handle)
            self._pids = None if processes is None else tuple(process.pid for process in processes)
            self._link = self._pcie_link()
        self._reads += 1

        memory = self._memory()
        clocks = self._clocks(pynvml.nvmlDeviceGetClockInfo)
        fields = call.fields(
            handle, (pynvml.NVML_FI_DEV_MEMORY_TEMP, *_ECC_FIELDS.values(), *self._throttle_fields.values())
        )
        temperatures = self._temperatures(fields)
        if not (has_activity or memory or clocks or temperatures):
            raise GpuLostError("it answers no query")
        ecc = self._counters(fields, _ECC_FIELDS, 1)
        millijoules = call.plausible(
            "energy", call(pynvml.nvmlDeviceGetTotalEnergyConsumption, handle), _LARGEST_COUNTER
        )
        return Gpu(
            gpu=self._index,
            uuid=self._uuid,
            product=self._product,
            answered=True,
            busy_seconds_total=self._active.get("busy"),
            active_seconds_total={name: seconds for name, seconds in self._active.items() if name != "busy"},
            observed_seconds_total=dict(self._observed),
            processes=None if self._pids is None else len(self._pids),
            pids=self._pids or (),
            memory_size_bytes=memory.get("total"),
            memory_free_bytes=memory.get("free"),
            memory_used_bytes=memory.get("used"),
            memory_reserved_bytes=memory.get("reserved"),
            power_watts=self._watts("power", pynvml.nvmlDeviceGetPowerUsage),
            power_limit_watts=self._watts("power limit", pynvml.nvmlDeviceGetEnforcedPowerLimit),
            energy_joules_total=scaled(millijoules, 1e-3),
            temperature_celsius=temperatures,
            clock_hertz=clocks,
            max_clock_hertz=self._max_clocks,
            throttled=self._throttle_reasons(),
            throttled_seconds_total=self._counters(fields, self._throttle_fields, 1e-9),
            pcie_bytes_total=dict(self._pcie_bytes),
            pcie_generation=self._link[0],
            pcie_lanes=self._link[1],
            ecc_errors_total=ecc,
            ecc_uncorrected_errors=ecc.get("uncorrected"),
        )

    def _add_activity(self) -> bool:
        """Adds the time since the last read to each signal that could be read."""
        now = time.monotonic()
        elapsed = 0.0 if self._read_at is None else now - self._read_at
        self._read_at = now
        rates = self._call(pynvml.nvmlDeviceGetUtilizationRates, self._handle)
        shares, pcie_rates = self._gpm.read()
        shares |= known(
            busy=self._ring_share("busy", pynvml.NVML_GPU_UTILIZATION_SAMPLES, elapsed, getattr(rates, "gpu", None)),
            memory=self._ring_share(
                "memory", pynvml.NVML_MEMORY_UTILIZATION_SAMPLES, elapsed, getattr(rates, "memory", None)
            ),
        )
        seconds = elapsed if elapsed <= _LONGEST_INTERVAL else 0.0
        for name, share in shares.items():
            self._active[name] = self._active.get(name, 0.0) + share * seconds
            self._observed[name] = self._observed.get(name, 0.0) + seconds
        for direction, rate in pcie_rates.items():
            self._pcie_bytes[direction] = self._pcie_bytes.get(direction, 0.0) + rate * seconds
        return bool(shares)

    def _ring_share(self, name: str, sample_type: int, elapsed: float, current_percent: int | None) -> float | None:
        def share(percent: float | None) -> float | None:
            percent = self._call.plausible(f"{name} percent", percent, 100)
            return None if percent is None else percent / 100

        ring = self._rings[name]
        value_type, samples = self._call(pynvml.nvmlDeviceGetSamples, self._handle, sample_type, ring.newest) or (0, ())
        shares = [
            (sample.timeStamp, share(union_value(sample.sampleValue, value_type)))
            for sample in samples
            if sample.timeStamp > ring.newest
        ]
        return ring.share(shares, elapsed, share(current_percent))

    def _memory(self) -> dict[str, int]:
        query = pynvml.nvmlDeviceGetMemoryInfo
        memory = self._call(query, self._handle, pynvml.nvmlMemory_v2) or self._call(query, self._handle)
        if memory is None or not self._call.plausible("memory size", memory.total, 2**50):
            return {}
        parts = {name: getattr(memory, name, None) for name in ("total", "free", "used", "reserved")}
        checked = {name: self._call.plausible(f"{name} memory", size, memory.total) for name, size in parts.items()}
        return {name: size for name, size in checked.items() if size is not None}

    def _pcie_link(self) -> tuple[Breakdown, Breakdown]:
        def both(what: str, current: Any, highest: Any) -> Breakdown:
            values = {"current": self._call(current, self._handle), "max": self._call(highest, self._handle)}
            return known(**{name: self._call.plausible(what, value, 32) or None for name, value in values.items()})

        return (
            both(
                "PCIe generation", pynvml.nvmlDeviceGetCurrPcieLinkGeneration, pynvml.nvmlDeviceGetMaxPcieLinkGeneration
            ),
            both("PCIe width", pynvml.nvmlDeviceGetCurrPcieLinkWidth, pynvml.nvmlDeviceGetMaxPcieLinkWidth),
        )

    def _watts(self, what: str, query: Any) -> float | None:
        milliwatts = self._call.plausible(what, self._call(query, self._handle), 20_000_000)
        return None if milliwatts is None else milliwatts / 1000

    def _clocks(self, query: Any) -> Breakdown:
        megahertz = {name: self._call(query, self._handle, clock) for name, clock in _CLOCKS.items()}
        return known(
            **{
                name: scaled(self._call.plausible(f"{name} clock", value, 50_000), 1e6)
                for name, value in megahertz.items()
            }
        )

    def _temperatures(self, fields: dict[int, float]) -> Breakdown:
        queries = (pynvml.nvmlDeviceGetTemperatureV, pynvml.nvmlDeviceGetTemperature)
        core = self._call.first(queries, self._handle, pynvml.NVML_TEMPERATURE_GPU)
        # Cards without a memory sensor can answer 0.
        memory = fields.get(pynvml.NVML_FI_DEV_MEMORY_TEMP) or None
        return known(
            core=self._call.plausible("temperature", core, 200, lowest=-60),
            memory=self._call.plausible("memory temperature", memory, 200, lowest=-60),
        )

    def _throttle_reasons(self) -> Breakdown:
        queries = (
            pynvml.nvmlDeviceGetCurrentClocksEventReasons,
            pynvml.nvmlDeviceGetCurrentClocksThrottleReasons,
        )
        bits = self._call.plausible("throttle reasons", self._call.first(queries, self._handle), _LARGEST_COUNTER)
        return {} if bits is None else {reason: int(bool(bits & bit)) for reason, bit in REASON_BITS.items()}

    def _counters(self, fields: dict[int, float], ids: dict[str, int], factor: float) -> Breakdown:
        values = {name: self._call.plausible(name, fields.get(field), _LARGEST_COUNTER) for name, field in ids.items()}
        return known(**{name: scaled(value, factor) for name, value in values.items()})
