from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Annotated

from gpuwhy.config import GpuSettings
from gpuwhy.model.gpu import GPU_READINGS, Gpu, GpuId
from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.window import SourceState, Window
from gpuwhy.signals.gpu_series import gpu_series, known_gpus
from gpuwhy.signals.mig import MigSignals, mig_signals
from gpuwhy.signals.pcie import is_degraded
from gpuwhy.signals.rated_clocks import rated_clock_hertz
from gpuwhy.signals.series import Series, share, weighted_mean
from gpuwhy.signals.xid import XidSignals, xid_signals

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
    pcie_degraded: Annotated[
        bool | None, Gauge("1 if the PCIe link is slower or narrower than it should be. Only under load.")
    ] = None
    xids: tuple[XidSignals, ...] = ()
    mig: tuple[MigSignals, ...] = ()


def gpu_signals(window: Window, settings: GpuSettings) -> tuple[GpuSignals, ...]:
    answering = {series.latest.uuid: series for series in gpu_series(window) if series.latest.answered}
    siblings = [series.latest for series in answering.values()]
    signals = []
    for gpu in (*known_gpus(window), *_missing(window, settings.expected_count)):
        xids = xid_signals(window, gpu) if gpu.uuid or gpu.product else ()
        if series := answering.get(gpu.uuid):
            working = working_signals(series, settings)
            degraded = is_degraded(series, working.utilization_ratio, siblings)
            signals.append(replace(working, xids=xids, mig=mig_signals(series), pcie_degraded=degraded))
        else:
            role = settings.role_of(gpu.gpu, gpu.uuid)
            signals.append(GpuSignals(gpu=gpu.gpu, uuid=gpu.uuid, up=False, role_info={role: 1}, xids=xids))
    return tuple(signals)


def _missing(window: Window, expected: int | None) -> list[Gpu]:
    """As many as the config expects beyond those that are known, once the drivers have had their say."""
    drivers = [window.histories[kind] for kind in GPU_READINGS if kind in window.histories]
    if expected is None or any(each.state is SourceState.STARTING for each in drivers):
        return []
    taken = [gpu.gpu for gpu in known_gpus(window)]
    free = [index for index in range(expected) if index not in taken]
    return [Gpu(gpu=index, uuid="") for index in free[: max(expected - len(taken), 0)]]


def working_signals(series: Series[Gpu], settings: GpuSettings) -> GpuSignals:
    gpu = series.latest
    busy = activity(series, "busy")
    inside = {signal: activity(series, signal) for signal in ("sm", "tensor", "dram")}
    if inside["sm"] == 0 and (busy or 0) >= _SURELY_WORKING:
        inside = dict.fromkeys(inside)
    rated = settings.rated_clocks.get(gpu.model) or rated_clock_hertz(gpu.model) or gpu.max_clock_hertz.get("sm")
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
