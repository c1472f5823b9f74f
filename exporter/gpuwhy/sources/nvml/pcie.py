from typing import Any

import pynvml

from gpuwhy.model.metric import Breakdown, known
from gpuwhy.sources.nvml.calls import Calls
from gpuwhy.sources.parsing import scaled

_DIRECTIONS = {"transmit": pynvml.NVML_PCIE_UTIL_TX_BYTES, "receive": pynvml.NVML_PCIE_UTIL_RX_BYTES}


class Pcie:
    def __init__(self, call: Calls, handle: Any, shares_host_memory: bool) -> None:
        self._call, self._handle = call, handle
        chip_links = call.fields(handle, [pynvml.NVML_FI_DEV_C2C_LINK_COUNT])
        # Beside a Grace CPU the data takes another path, and the PCIe figures mislead.
        self._carries_data = not shares_host_memory and not any(chip_links.values())
        self._max_generation = self._size("generation", pynvml.nvmlDeviceGetMaxPcieLinkGeneration)
        self._max_lanes = self._size("width", pynvml.nvmlDeviceGetMaxPcieLinkWidth)

    def generation(self) -> Breakdown:
        current = self._size("generation", pynvml.nvmlDeviceGetCurrPcieLinkGeneration)
        return known(current=current, max=self._max_generation)

    def lanes(self) -> Breakdown:
        return known(current=self._size("width", pynvml.nvmlDeviceGetCurrPcieLinkWidth), max=self._max_lanes)

    def sample_rates(self) -> Breakdown:
        """Bytes a second, over 20 ms each way. The driver's byte counters are too narrow to use instead."""

        def rate(counter: int) -> float | None:
            kilobytes = self._call(pynvml.nvmlDeviceGetPcieThroughput, self._handle, counter)
            return scaled(self._call.plausible("PCIe throughput", kilobytes, 1e9), 1000)

        return known(**{name: rate(counter) for name, counter in _DIRECTIONS.items()}) if self._carries_data else {}

    def _size(self, what: str, query: Any) -> float | None:
        value = self._call(query, self._handle) if self._carries_data else None
        return self._call.plausible(f"PCIe {what}", value, 32) or None
