from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import pairwise, takewhile
from statistics import fmean
from typing import Annotated

from gpuwhy.config import Config, GpuSettings
from gpuwhy.model.gpu import GPU_READINGS, Gpu, GpuId
from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.window import SourceState, Window
from gpuwhy.signals.gpu_series import gpu_series, known_gpus
from gpuwhy.signals.identity import shares
from gpuwhy.signals.mig import MigSignals, mig_signals
from gpuwhy.signals.pcie import is_degraded
from gpuwhy.signals.peaks import rated_clock_hertz
from gpuwhy.signals.series import Series, quotient, share, weighted_mean
from gpuwhy.signals.work import Work, work_by_uuid
from gpuwhy.signals.xid import XidSignals, xid_signals

# From this busy share on, SMs that show no activity at all mean that the counters are broken.
_SURELY_WORKING = 0.2
_SURELY_MOVING_DATA = 0.02
_INSIDE = ("sm", "tensor", "dram", "fp32")


@dataclass(frozen=True, kw_only=True)
class GpuSignals(GpuId):
    up: Annotated[bool, Gauge("0 while a known GPU cannot be read.")]
    role_info: Annotated[
        Breakdown,
        Gauge("The GPU's role, `training` or `inference`. Always one series, at 1.", by="workload_role"),
    ]
    share_ratio: Annotated[
        Breakdown, Gauge("The GPU's jobs, each under one name on all its nodes, in equal shares.", by="workload")
    ] = field(default_factory=dict)
    utilization_ratio: Annotated[float | None, Gauge("Share of the window in which a kernel was running.")] = None
    memory_saturation_ratio: Annotated[
        float | None, Gauge("Share of VRAM that is not free. Absent on unified memory.")
    ] = None
    memory_activity_ratio: Annotated[
        float | None, Gauge("Share of the window in which VRAM was being read or written.")
    ] = None
    sm_activity_ratio: Annotated[float | None, Gauge("Mean share of SMs with work. From GPM or DCGM.")] = None
    tensor_activity_ratio: Annotated[
        float | None, Gauge("Mean share of cycles with tensor cores active. From GPM or DCGM.")
    ] = None
    dram_activity_ratio: Annotated[float | None, Gauge("Mean share of VRAM bandwidth in use. From GPM or DCGM.")] = None
    rated_clock_hertz: Annotated[float | None, Gauge("The SM clock that the MFU figures are relative to.")] = None
    mfu_ratio: Annotated[
        Breakdown,
        Gauge(
            "Model FLOPs utilization, by the best method at hand: `reported`, or the estimates `tensor_activity`"
            " and `dcgm`.",
            by="method",
        ),
    ] = field(default_factory=dict)
    mfu_problem_info: Annotated[
        Breakdown, Gauge("1 if reported FLOPs give no MFU: `unknown_peak` or `above_peak`.", by="reason")
    ] = field(default_factory=dict)
    fp32_activity: float | None = None
    is_from_dcgm: bool = False
    mfu_ceiling_ratio: Annotated[
        float | None, Gauge("What MFU cannot exceed: busy share x clock / rated clock, capped at 1.")
    ] = None
    pcie_degraded: Annotated[
        bool | None, Gauge("1 if the PCIe link is slower or narrower than it should be. Only under load.")
    ] = None
    xids: tuple[XidSignals, ...] = ()
    mig: tuple[MigSignals, ...] = ()


def gpu_signals(window: Window, config: Config) -> tuple[GpuSignals, ...]:
    answering = {series.latest.uuid: series for series in gpu_series(window) if series.latest.answered}
    siblings, work = [series.latest for series in answering.values()], work_by_uuid(window, config)
    signals = []
    for gpu in (*known_gpus(window), *_missing(window, config.gpus.expected_count)):
        xids = xid_signals(window, gpu) if gpu.uuid or gpu.product else ()
        if series := answering.get(gpu.uuid):
            working = working_signals(series, config.gpus, work[gpu.uuid], siblings)
            signals.append(replace(_with_mfu(working, series, work[gpu.uuid]), xids=xids, mig=mig_signals(series)))
        else:
            role = config.gpus.pinned_role(gpu.gpu, gpu.uuid) or config.gpus.role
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


def working_signals(series: Series[Gpu], settings: GpuSettings, work: Work, siblings: Iterable[Gpu]) -> GpuSignals:
    """What the verdicts go by."""
    gpu = series.latest
    busy, memory = activity(series, "busy"), activity(series, "memory")
    rated = settings.rated_clocks.get(gpu.model) or rated_clock_hertz(gpu.model) or gpu.max_clock_hertz.get("sm")
    free = share(gpu.memory_free_bytes, gpu.memory_size_bytes)
    inside = _believable(known(**{signal: activity(series, signal) for signal in _INSIDE}), busy, memory)
    is_from_dcgm = not inside
    inside = inside or _believable(work.dcgm, busy, memory)
    return GpuSignals(
        gpu=gpu.gpu,
        uuid=gpu.uuid,
        up=True,
        role_info={work.role: 1},
        share_ratio=shares(work.job_keys),
        utilization_ratio=busy,
        memory_saturation_ratio=None if free is None else 1 - free,
        memory_activity_ratio=memory,
        sm_activity_ratio=inside.get("sm"),
        tensor_activity_ratio=inside.get("tensor"),
        dram_activity_ratio=inside.get("dram"),
        fp32_activity=inside.get("fp32"),
        rated_clock_hertz=rated,
        is_from_dcgm=is_from_dcgm,
        pcie_degraded=is_degraded(series, busy, siblings),
    )


def _with_mfu(signals: GpuSignals, series: Series[Gpu], work: Work) -> GpuSignals:
    rated, busy, tensor = signals.rated_clock_hertz, signals.utilization_ratio, signals.tensor_activity_ratio
    if work.reported_mfu is not None or tensor is None:
        mfu = known(reported=work.reported_mfu)
    elif signals.is_from_dcgm:
        clock = quotient(at_clock(series, "busy", rated), busy) if busy else 0
        mfu = known(dcgm=None if clock is None else min(tensor * clock, 1))
    else:
        mfu = known(tensor_activity=at_clock(series, "tensor", rated))
    return replace(
        signals,
        mfu_ratio=mfu,
        mfu_problem_info={work.mfu_problem: 1} if work.mfu_problem else {},
        # A bound takes the higher clock: the GPU may have gone idle just before it was read.
        mfu_ceiling_ratio=at_clock(series, "busy", rated, max),
    )


def _believable(inside: Breakdown, busy: float | None, memory: float | None) -> Breakdown:
    """Profiling counters can read 0 under real load."""
    contradicted = (busy or 0) >= _SURELY_WORKING if "sm" in inside else (memory or 0) >= _SURELY_MOVING_DATA
    return {} if contradicted and inside.get("sm", inside.get("dram", inside.get("tensor"))) == 0 else inside


def power_share(series: Series[Gpu]) -> float | None:
    """The mean draw over the limit."""
    draws = [
        min(gpu.power_watts / gpu.power_limit_watts, 1)
        for _, gpu in series.samples
        if gpu.power_watts is not None and gpu.power_limit_watts
    ]
    return fmean(draws) if draws else None


def _active_seconds(gpu: Gpu, signal: str) -> float | None:
    return gpu.busy_seconds_total if signal == "busy" else gpu.active_seconds_total.get(signal)


def activity(series: Series[Gpu], signal: str) -> float | None:
    """The active share of the time in which the signal could be read."""
    if not series.samples:
        return None
    now, latest = series.samples[-1]
    active, observed = _active_seconds(latest, signal), latest.observed_seconds_total.get(signal)
    if active is None or observed is None:
        return None
    for at, gpu in series.samples:
        active_then, observed_then = _active_seconds(gpu, signal), gpu.observed_seconds_total.get(signal)
        if at < now and active_then is not None and observed_then is not None:
            has_restarted = active < active_then or observed < observed_then
            return None if has_restarted else share(active - active_then, observed - observed_then)
    return None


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


def _middle(one: float, other: float) -> float:
    return (one + other) / 2


def at_clock(
    series: Series[Gpu], signal: str, rated: float | None, between: Callable[[float, float], float] = _middle
) -> float | None:
    """Activity x clock / rated clock, interval by interval, since clocks fall while a GPU idles."""
    points = [
        (at, _active_seconds(gpu, signal), gpu.observed_seconds_total.get(signal), gpu.clock_hertz.get("sm"))
        for at, gpu in series.samples
    ]
    cycles = seconds = 0.0
    for (start, active_then, observed_then, clock_then), (end, active, observed, clock) in pairwise(points):
        if active is None or active_then is None or observed is None or observed_then is None:
            continue
        earlier, later = clock if clock_then is None else clock_then, clock_then if clock is None else clock
        if earlier is not None and later is not None and active >= active_then and observed > observed_then:
            cycles += (
                min((active - active_then) / (observed - observed_then), 1) * between(earlier, later) * (end - start)
            )
            seconds += end - start
    return share(cycles, seconds * rated) if rated else None
