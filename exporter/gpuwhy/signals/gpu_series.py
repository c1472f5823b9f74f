"""The GPUs of all drivers, as one list."""

from gpuwhy.model.gpu import GPU_READINGS, Gpu
from gpuwhy.model.window import Window
from gpuwhy.signals.series import Series, each_series


def gpu_series(window: Window) -> list[Series[Gpu]]:
    return [series for kind in GPU_READINGS for series in each_series(window.samples(kind), lambda each: each.gpus)]


def known_gpus(window: Window) -> list[Gpu]:
    """However old their readings are, to name those that can no longer be read."""
    readings = filter(None, map(window.last_known, GPU_READINGS))
    return sorted((gpu for reading in readings for gpu in reading.gpus), key=lambda gpu: gpu.gpu)
