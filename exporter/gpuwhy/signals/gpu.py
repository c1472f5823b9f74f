from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Annotated

from gpuwhy.config import GpuSettings
from gpuwhy.model.gpu import Gpu, GpuId, Gpus
from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.window import Window
from gpuwhy.signals.rated_clocks import rated_clock_hertz
from gpuwhy.signals.series import Series, each_series, share, weighted_mean

# From this busy share on, SMs that show no activity at all mean that the counters are broken.
_SURELY_WORKING = 0.2


@dataclass(frozen=True, kw_only=True)
class GpuSignals(GpuId):
    up: Annotated[bool, Gauge("0 while a known GPU cannot be read.")]
    role_info: Annotated[
        Breakdown,
        Gauge("The GPU's role, `training` or `inference`. Always one series, at 1.", by="workload_role"),
    ]
    utilization_ratio: Annotated[float | None, Gauge("Share of the window in which a kernel was running.")] = None
    memory_saturation_ratio: Annotated[
        float | None, Gauge("Share of VRAM that is not free. Absent on unified memory.")
    ] = None
    memory_activity_ratio: Annotated[
        float | None, Gauge("Share of the window in which VRAM was being read or written.")
    ] = None
    sm_activity_ratio: Annotated[float | None, Gauge("Mean share of SMs with work. Hopper and newer.")] = None
    tensor_activity_ratio: Annotated[
        float | None, Gauge("Mean share of cycles with tensor cores active. Hopper and newer.")
    ] = None
    dram_activity_ratio: Annotated[float | None, Gauge("Mean share of VRAM bandwidth in use. Hopper and newer.")] = None
    rated_clock_hertz: Annotated[float | None, Gauge("The SM clock that the MFU figures are relative to.")] = None
    mfu_ratio: Annotated[
        Breakdown,
        Gauge(
            "Model FLOPs utilization. `tensor_activity` is an estimate: activity x clock / rated clock.",
            by="method",
        ),
    ] = field(default_factory=dict)
    mfu_ceiling_ratio: Annotated[
        float | None, Gauge("What MFU cannot exceed: busy share x clock / rated clock, capped at 1.")
    ] = None


def gpu_signals(window: Window, settings: GpuSettings) -> tuple[GpuSignals, ...]:
    known_gpus = window.last_known(Gpus)
    answering = {
        series.latest.uuid: series
        for series in each_series(window.samples(Gpus), lambda reading: reading.gpus)
        if series.latest.answered
    }
    signals = []
    for gpu in known_gpus.gpus if known_gpus else ():
        if gpu.uuid in answering:
            signals.append(working_signals(answering[gpu.uuid], settings))
        else:
            signals.append(
                GpuSignals(gpu=gpu.gpu, uuid=gpu.uuid, up=False, role_info={settings.role_of(gpu.gpu, gpu.uuid): 1})
            )
    return tuple(signals)


def working_signals(series: Series[Gpu], settings: GpuSettings) -> GpuSignals:
    gpu = series.latest
    busy = activity(series, "busy")
    inside = {signal: activity(series, signal) for signal in ("sm", "tensor", "dram")}
    if inside["sm"] == 0 and (busy or 0) >= _SURELY_WORKING:
        inside = dict.fromkeys(inside)
    model = gpu.product.model if gpu.product else ""
    rated = settings.rated_clocks.get(model) or rated_clock_hertz(model) or gpu.max_clock_hertz.get("sm")
    free = share(gpu.memory_free_bytes, gpu.memory_size_bytes)
    estimate = None if inside["tensor"] is None else at_clock(series, "tensor", rated, fmean)
    return GpuSignals(
        gpu=gpu.gpu,
        uuid=gpu.uuid,
        up=True,
        role_info={settings.role_of(gpu.gpu, gpu.uuid): 1},
        utilization_ratio=busy,
        memory_saturation_ratio=None if free is None else 1 - free,
        memory_activity_ratio=activity(series, "memory"),
        sm_activity_ratio=inside["sm"],
        tensor_activity_ratio=inside["tensor"],
        dram_activity_ratio=inside["dram"],
        rated_clock_hertz=rated,
        mfu_ratio=known(tensor_activity=estimate),
        # A bound takes the higher clock: the GPU may have gone idle just before it was read.
        mfu_ceiling_ratio=at_clock(series, "busy", rated, max),
    )


def _active_seconds(gpu: Gpu, signal: str) -> float | None:
    return gpu.busy_seconds_total if signal == "busy" else gpu.active_seconds_total.get(signal)


def activity(series: Series[Gpu], signal: str) -> float | None:
    return share(
        series.rate(lambda gpu: _active_seconds(gpu, signal)),
        series.rate(lambda gpu: gpu.observed_seconds_total.get(signal)),
    )


def idle_between(series: Series[Gpu], start: float, end: float) -> float | None:
    """The idle share of the readings' intervals that overlap this time, or else of the nearest one."""
    first = max(bisect_right(series.samples, start, key=lambda sample: sample.at) - 1, 0)
    overlapping = takewhile(lambda pair: pair[0].at < end, pairwise(series.samples[first:]))
    parts = [(min(pair[1].at, end) - max(pair[0].at, start), activity(Series(pair), "busy")) for pair in overlapping]
    known_parts = [(seconds, busy) for seconds, busy in parts if busy is not None and seconds > 0]
    busy = (
        weighted_mean(known_parts) if known_parts else activity(Series(series.samples[max(first - 1, 0) :][:2]), "busy")
    )
    return None if busy is None else 1 - busy


def at_clock(
    series: Series[Gpu], signal: str, rated: float | None, between: Callable[[list[float]], float]
) -> float | None:
    """Activity x clock / rated clock, interval by interval, since clocks fall while a GPU idles."""
    cycles = seconds = 0.0
    for pair in pairwise(series.samples):
        interval = Series(pair)
        active = activity(interval, signal)
        clocks = [sample.value.clock_hertz["sm"] for sample in pair if "sm" in sample.value.clock_hertz]
        if active is not None and clocks:
            length = pair[1].at - pair[0].at
            cycles += active * between(clocks) * length
            seconds += length
    return share(cycles, seconds * rated) if rated else None
