"""Merges the GPUs of all drivers into one list, and tells which GPU a process belongs to."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Sequence

from gpuwhy.model.gpu import GPU_READINGS, Gpu
from gpuwhy.model.window import Window
from gpuwhy.signals.series import Series, each_series


def gpu_series(window: Window, since: float = -math.inf) -> tuple[Series[Gpu], ...]:
    """Each series begins with the last reading up to `since`."""
    found: list[Series[Gpu]] = []
    for samples in map(window.samples, GPU_READINGS):
        first = max(bisect_right(samples, since, key=lambda each: each.at) - 1, 0)
        found += each_series(samples[first:], lambda each: each.gpus)
    return tuple(found)


def main_gpu_of(pid: int, gpus: Iterable[Gpu]) -> Gpu | None:
    """Returns the GPU on which the process holds the most memory, since a rank often opens a context on others too."""
    return max(
        (gpu for gpu in gpus if pid in gpu.pids), key=lambda gpu: gpu.process_memory_bytes.get(pid, 0), default=None
    )


def resident_pids(gpu: Gpu, gpus: Sequence[Gpu]) -> list[int]:
    """Returns the pids that belong to this GPU, or all of its pids if none does.

    A process that holds more than twice as much memory on another GPU is only a visitor here.
    """

    def is_a_visitor(pid: int) -> bool:
        elsewhere = max(each.process_memory_bytes.get(pid, 0) for each in (gpu, *gpus))
        return gpu.process_memory_bytes.get(pid, 0) < elsewhere / 2

    return [pid for pid in gpu.pids if not is_a_visitor(pid)] or list(gpu.pids)


def known_gpus(window: Window) -> list[Gpu]:
    """Returns each GPU's last reading however old it is, so that GPUs which can no longer be read are still named."""
    readings = filter(None, map(window.last_known, GPU_READINGS))
    return sorted((gpu for reading in readings for gpu in reading.gpus), key=lambda gpu: gpu.gpu)
