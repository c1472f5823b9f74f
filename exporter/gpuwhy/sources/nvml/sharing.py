"""Reads how the processes on one GPU share its time.

The call is described in https://docs.nvidia.com/deploy/nvml-api/group__nvmlDeviceQueries.html
"""

import time
from collections.abc import Collection
from typing import Any

import pynvml

from gpuwhy.sources.nvml.calls import Calls


class Sharing:
    def __init__(self, call: Calls, handle: Any) -> None:
        self._call, self._handle = call, handle
        self._asked_at = 0

    def read(self, pids: Collection[int]) -> dict[int, float]:
        """Returns each pid's busy share since the last call.

        For a single process it returns nothing, because the query takes a driver lock that jobs need.
        """
        # The driver stamps these samples with the wall clock, so our own time can be the start of the query. The last
        # sample's stamp would be stale after a time without queries.
        since, self._asked_at = self._asked_at, time.time_ns() // 1000
        samples = self._call(_process_utilization, self._handle, since) if len(pids) > 1 else None
        if samples is None:
            return {}
        percents: dict[int, list[float | None]] = {pid: [] for pid in pids}
        for sample in samples:
            if sample.pid in percents:
                percents[sample.pid].append(self._call.plausible("process utilization", sample.smUtil, 100))
        shares = {}
        for pid, readings in percents.items():
            # Only a process that ran has a sample. One whose samples were all dropped is unknown, not idle.
            if valid := [each for each in readings or [0] if each is not None]:
                shares[pid] = sum(valid) / len(valid) / 100
        return shares


def _process_utilization(handle: Any, since: int) -> Any:
    try:
        return pynvml.nvmlDeviceGetProcessUtilization(handle, since)
    except pynvml.NVMLError as error:
        # Both mean that no process ran. pynvml raises even on success if the driver has no samples to return.
        if error.value in (pynvml.NVML_ERROR_NOT_FOUND, pynvml.NVML_SUCCESS):
            return []
        raise
