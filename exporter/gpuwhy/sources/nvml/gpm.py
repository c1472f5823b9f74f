"""GPU performance monitoring, on Hopper and newer: activity inside the GPU between two samples."""

from typing import Any

import pynvml

from gpuwhy.sources.nvml.calls import Calls

_METRICS = {
    "sm": pynvml.NVML_GPM_METRIC_SM_UTIL,
    "tensor": pynvml.NVML_GPM_METRIC_ANY_TENSOR_UTIL,
    "dram": pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
}


class Gpm:
    def __init__(self, call: Calls, handle: Any) -> None:
        self._call = call
        self._handle = handle
        self._buffers: list[Any] = []
        self._seeded = False
        support = call(pynvml.nvmlGpmQueryDeviceSupport, handle)
        if support is not None and support.isSupportedDevice:
            buffers = (call(pynvml.nvmlGpmSampleAlloc) for _ in range(2))
            self._buffers = [buffer for buffer in buffers if buffer is not None]

    def shares(self) -> dict[str, float]:
        """Activity since the last call. Permission can come and go, so every call tries."""
        if len(self._buffers) < 2:
            return {}
        self._buffers.reverse()
        older, newer = self._buffers
        had_sample = self._seeded
        self._seeded = self._call(pynvml.nvmlGpmSampleGet, self._handle, newer) is not None
        if not (had_sample and self._seeded):
            return {}

        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version = pynvml.NVML_GPM_METRICS_GET_VERSION
        request.numMetrics = len(_METRICS)
        request.sample1, request.sample2 = older, newer
        for slot, metric_id in enumerate(_METRICS.values()):
            request.metrics[slot].metricId = metric_id
        if self._call(pynvml.nvmlGpmMetricsGet, request) is None:
            return {}
        shares = {}
        for slot, name in enumerate(_METRICS):
            metric = request.metrics[slot]
            if metric.nvmlReturn == pynvml.NVML_SUCCESS:
                # A quotient of two cycle counts can pass 100% by a hair.
                percent = self._call.plausible(f"GPM {name}", metric.value, 100.5)
                if percent is not None:
                    shares[name] = min(percent / 100, 1.0)
        return shares

    def close(self) -> None:
        while self._buffers:
            self._call(pynvml.nvmlGpmSampleFree, self._buffers.pop())
