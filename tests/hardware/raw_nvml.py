"""Asks NVML directly, beside the exporter, about everything that gpuwhy assumes of it."""

import ctypes
import json
import os
import statistics
import sys
import time
from itertools import pairwise

import pynvml

FIELDS = (3, 4, 74, 75, 76, 82, 91, 94, 138, 139, 161, 165, 170, 230, 197, 198, 251, 252, 253, 269, 270, 271)
GPM_METRICS = (1, 2, 3, 5, 7, 10, 12, 20, 21)
NOBODY = 65534


def union_value(union, value_type):
    """Through pynvml's own members, where the exporter reads bytes."""
    return getattr(union, ("dVal", "uiVal", "ulVal", "ullVal", "sllVal", "siVal", "usVal")[value_type])


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except pynvml.NVMLError as error:
        return f"error: {error}"


def first_visible_gpu():
    """Its UUID, name and driver. An index in CUDA_VISIBLE_DEVICES is taken as NVML's."""
    pynvml.nvmlInit()
    wanted = os.environ.get("CUDA_VISIBLE_DEVICES", "").partition(",")[0] or "0"
    for index in range(pynvml.nvmlDeviceGetCount()):
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        if wanted == str(index) or pynvml.nvmlDeviceGetUUID(handle).startswith(wanted):
            return (
                pynvml.nvmlDeviceGetUUID(handle),
                pynvml.nvmlDeviceGetName(handle),
                pynvml.nvmlSystemGetDriverVersion(),
            )
    raise LookupError(f"NVML lists no GPU {wanted}; check CUDA_VISIBLE_DEVICES")


class RawGpu:
    def __init__(self, uuid):
        pynvml.nvmlInit()
        handles = map(pynvml.nvmlDeviceGetHandleByIndex, range(pynvml.nvmlDeviceGetCount()))
        self.handle = next(handle for handle in handles if pynvml.nvmlDeviceGetUUID(handle) == uuid)
        self._gpm_samples = []
        self._newest = 0

    def fields(self, ids=FIELDS):
        return {
            field.fieldId: {"type": field.valueType, "value": union_value(field.value, field.valueType)}
            if field.nvmlReturn == pynvml.NVML_SUCCESS
            else {"error": field.nvmlReturn}
            for field in pynvml.nvmlDeviceGetFieldValues(self.handle, list(ids))
        }

    def samples(self, since):
        value_type, samples = pynvml.nvmlDeviceGetSamples(self.handle, pynvml.NVML_GPU_UTILIZATION_SAMPLES, since)
        return [(sample.timeStamp, union_value(sample.sampleValue, value_type)) for sample in samples]

    def gpm(self, ids=GPM_METRICS):
        """Since the last call."""
        self._gpm_samples.append(pynvml.nvmlGpmSampleGet(self.handle, pynvml.nvmlGpmSampleAlloc()))
        if len(self._gpm_samples) < 2:
            return {}
        request = pynvml.c_nvmlGpmMetricsGet_t()
        request.version, request.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, len(ids)
        older = self._gpm_samples.pop(0)
        request.sample1, request.sample2 = older, self._gpm_samples[0]
        for slot, metric_id in enumerate(ids):
            request.metrics[slot].metricId = metric_id
        try:
            metrics = pynvml.nvmlGpmMetricsGet(request).metrics[: len(ids)]
        finally:
            pynvml.nvmlGpmSampleFree(older)
        return {metric.metricId: metric.value for metric in metrics if metric.nvmlReturn == pynvml.NVML_SUCCESS}

    def new_samples(self):
        samples = attempt(self.samples, self._newest)
        if samples and isinstance(samples, list):
            self._newest = max(stamp for stamp, _ in samples)
        return samples

    def trace_point(self):
        return {
            "monotonic": time.monotonic(),
            "wall": time.time(),
            "samples": self.new_samples(),
            "gpm": attempt(self.gpm),
            "fields": attempt(self.fields),
            "utilization": attempt(lambda: pynvml.nvmlDeviceGetUtilizationRates(self.handle).gpu),
            "sm_megahertz": attempt(pynvml.nvmlDeviceGetClockInfo, self.handle, pynvml.NVML_CLOCK_SM),
            "milliwatts": attempt(pynvml.nvmlDeviceGetPowerUsage, self.handle),
            "reasons": attempt(pynvml.nvmlDeviceGetCurrentClocksThrottleReasons, self.handle),
            "pcie_rx_kb": attempt(pynvml.nvmlDeviceGetPcieThroughput, self.handle, pynvml.NVML_PCIE_UTIL_RX_BYTES),
        }

    def ring(self):
        stamps = sorted(stamp for stamp, _ in self.samples(0) if stamp)
        gaps = [(later - earlier) / 1e6 for earlier, later in pairwise(stamps)] or [0]
        return {
            "depth": len(stamps),
            "seconds": sum(gaps),
            "median_gap": statistics.median(gaps),
            "longest_gap": max(gaps),
        }

    def pcie_counter(self, seconds=1):
        """Field 198, read fast enough to catch each wrap of 32 bits."""
        readings, started = [], time.monotonic()
        while time.monotonic() - started < seconds:
            readings.append(self.fields([198])[198])
            time.sleep(0.01)
        values = [reading["value"] for reading in readings if "value" in reading]
        if not values:
            return readings[0]
        return {
            "value_type": readings[0].get("type"),
            "largest": max(values),
            "falls": sum(later < earlier for earlier, later in pairwise(values)),
            "bytes_per_second": sum((later - earlier) % 2**32 for earlier, later in pairwise(values)) / seconds,
        }

    def latencies(self):
        """Median and longest of 20 calls, and their mean CPU time, in microseconds."""
        spare = attempt(pynvml.nvmlGpmSampleAlloc)
        calls = {
            "nvmlDeviceGetUtilizationRates": (),
            "nvmlDeviceGetSamples": (pynvml.NVML_GPU_UTILIZATION_SAMPLES, 0),
            "nvmlDeviceGetMemoryInfo": (pynvml.nvmlMemory_v2,),
            "nvmlDeviceGetPowerUsage": (),
            "nvmlDeviceGetEnforcedPowerLimit": (),
            "nvmlDeviceGetTotalEnergyConsumption": (),
            "nvmlDeviceGetTemperatureV": (0,),
            "nvmlDeviceGetClockInfo": (pynvml.NVML_CLOCK_SM,),
            "nvmlDeviceGetCurrentClocksEventReasons": (),
            "nvmlDeviceGetFieldValues": (list(FIELDS),),
            "nvmlDeviceGetComputeRunningProcesses_v3": (),
            "nvmlDeviceGetRemappedRows": (),
            "nvmlDeviceGetCurrPcieLinkGeneration": (),
            "nvmlDeviceGetPcieThroughput": (pynvml.NVML_PCIE_UTIL_RX_BYTES,),
        } | ({} if isinstance(spare, str) else {"nvmlGpmSampleGet": (spare,)})
        results = {}
        for name, arguments in calls.items():
            times, cpu_before = [], time.thread_time()
            for _ in range(20):
                started = time.perf_counter()
                outcome = attempt(getattr(pynvml, name), self.handle, *arguments)
                times.append((time.perf_counter() - started) * 1e6)
            figures = statistics.median(times), max(times), (time.thread_time() - cpu_before) * 1e6 / len(times)
            results[name] = outcome if isinstance(outcome, str) else [round(each) for each in figures]
        return results


def gpm_without_root(uuid):
    if os.geteuid() == 0:
        ctypes.CDLL("libnvidia-ml.so.1")  # its folder may be closed to other users, which is not the question
        os.setgroups([])
        os.setgid(NOBODY)
        os.setuid(NOBODY)
    gpu = RawGpu(uuid)
    gpu.gpm()
    time.sleep(0.3)
    return {"uid": os.geteuid(), "gpm": gpu.gpm()}


if __name__ == "__main__":
    print(json.dumps(attempt(gpm_without_root, sys.argv[1])))
