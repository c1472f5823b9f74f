"""What can be wrong with a GPU that is busy, and copies over PCIe, during which it counts as idle."""

from statistics import fmean

from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.gpu import GpuSignals, at_clock, power_share
from gpuwhy.signals.pcie import best_link, is_degraded
from gpuwhy.signals.peaks import is_capped_by_design
from gpuwhy.signals.series import Series
from gpuwhy.text import percent, size
from gpuwhy.thresholds import Thresholds

_THERMAL = ("sw_thermal", "hw_thermal", "thermal", "at_thermal_limit")
_POWER = ("sw_power_cap", "hw_power_brake", "hw_slowdown", "at_power_limit")
_NEAR_ZERO = 0.002
_RESTING_POWER = 0.5
HANG_ACTION = "run `py-spy dump` on every rank; the one that is not in the collective is the culprit"
_KERNEL_PROFILER = "`ncu --set basic python ...` shows the kernels"
# Payload bytes a second for each lane, by generation.
_LANE_BYTES = {1: 0.25e9, 2: 0.5e9, 3: 0.985e9, 4: 1.969e9, 5: 3.938e9, 6: 7.563e9}


def busy_cause(series: Series[Gpu], signals: GpuSignals, limits: Thresholds) -> Finding:
    finding = slowed(series, signals, limits) or _inefficient(series, signals, limits)
    if finding:
        return finding
    blind = signals.sm_activity_ratio is None
    return Finding(
        cause=Cause.NONE,
        title="the GPU is fed",
        evidence=(f"busy {percent(signals.utilization_ratio or 0)} of the time", *_insides(signals)),
        blind_spots=("how well its kernels fill it; that needs Hopper or newer, or dcgm-exporter",) if blind else (),
    )


def slowed(series: Series[Gpu], signals: GpuSignals, limits: Thresholds) -> Finding | None:
    rated, busy, gpu = signals.rated_clock_hertz, signals.utilization_ratio, series.latest
    at_rated = at_clock(series, "busy", rated)
    if not rated or not busy or at_rated is None or (loss := 1 - at_rated / busy) < limits.clock_loss:
        return None

    def held(reasons: tuple[str, ...]) -> float:
        flagged = fmean(any(map(sample.value.throttled.get, reasons)) for sample in series.samples)
        timed = series.rates(lambda each: each.throttled_seconds_total)
        return min(max(flagged, *(timed.get(reason, 0) for reason in reasons)), 1)

    clock = f"its clock is {percent(loss)} below the rated {rated / 1e6:.0f} MHz"
    if (share := held(_THERMAL)) >= 0.25:
        heat = "".join(f"; {sensor} at {value:.0f} C" for sensor, value in gpu.temperature_celsius.items())
        return Finding(
            cause=Cause.THERMAL,
            title="thermal throttling",
            evidence=(clock, f"heat holds it down {percent(share)} of the time{heat}"),
            action="check this GPU's fans, airflow or coolant, and the inlet temperature",
            wasted_ratio=loss,
        )
    if (share := held(_POWER)) >= 0.25:
        draw = (
            f"; {gpu.power_watts:.0f} W of {gpu.power_limit_watts:.0f} W"
            if gpu.power_watts and gpu.power_limit_watts
            else ""
        )
        by_hardware = held(("hw_power_brake", "hw_slowdown")) >= 0.25
        if not by_hardware and is_capped_by_design(gpu.model, gpu.power_limit_watts):
            return None
        is_amd = "at_power_limit" in gpu.throttled
        query = f"amd-smi static -g {gpu.pci_bus_id} --limit" if is_amd else f"nvidia-smi -i {gpu.gpu} -q -d POWER"
        return Finding(
            cause=Cause.POWER,
            title="power throttling",
            evidence=(clock, f"power holds it down {percent(share)} of the time{draw}"),
            action="check the power supplies and cables; the hardware is braking the GPU"
            if by_hardware
            else f"raise the power limit, if `{query}` shows it below its maximum",
            wasted_ratio=loss,
        )
    return None


def _inefficient(series: Series[Gpu], signals: GpuSignals, limits: Thresholds) -> Finding | None:
    sm, tensor, dram = signals.sm_activity_ratio, signals.tensor_activity_ratio, signals.dram_activity_ratio
    busy, fp32, evidence = signals.utilization_ratio or 1, signals.fp32_activity, _insides(signals)
    if _does_nothing(series, signals, limits):
        return Finding(
            cause=Cause.HANG,
            title="it looks busy but neither computes nor moves data",
            evidence=evidence,
            action=HANG_ACTION,
            confidence=Confidence.LOW if sm is None else Confidence.MEDIUM,
            wasted_ratio=1,
            settle_seconds=limits.hang_after,
        )
    if tensor is None or dram is None:
        return None
    if dram >= limits.dram_activity and tensor < dram / 2:
        return Finding(
            cause=Cause.VRAM_BANDWIDTH,
            title="VRAM bandwidth",
            evidence=evidence,
            action=f"fuse kernels with torch.compile, or use a larger batch or smaller data types; {_KERNEL_PROFILER}",
        )
    if sm is not None and sm < limits.sm_activity:
        return Finding(
            cause=Cause.SMALL_KERNELS,
            title="kernels too small to fill the GPU",
            evidence=evidence,
            action=f"use a larger batch, or torch.compile; {_KERNEL_PROFILER}",
            confidence=Confidence.MEDIUM,
            blind_spots=("whether it waits for another rank in a collective, which looks the same",),
            wasted_ratio=max(1 - sm / busy, 0),
        )
    if tensor < 0.01 and fp32 is not None and fp32 >= 0.1:
        return Finding(
            cause=Cause.NO_TENSOR_CORES,
            title="FP32 math without the tensor cores",
            evidence=(*evidence, f"the FP32 units are active {percent(fp32)} of the time"),
            action="use mixed precision (torch.autocast with bfloat16), or allow TF32",
        )
    return None


def _does_nothing(series: Series[Gpu], signals: GpuSignals, limits: Thresholds) -> bool:
    inside = (signals.tensor_activity_ratio, signals.dram_activity_ratio, signals.fp32_activity)
    if max(filter(None, inside), default=0) >= _NEAR_ZERO:
        return False
    if signals.sm_activity_ratio is not None:
        return signals.sm_activity_ratio < limits.sm_activity and None not in inside[:2]
    # Without the SMs' counters it takes two witnesses that every GPU has.
    memory, draw = signals.memory_activity_ratio, power_share(series)
    return memory is not None and memory < _NEAR_ZERO and draw is not None and draw < _RESTING_POWER


def _insides(signals: GpuSignals) -> tuple[str, ...]:
    shares = {
        "SMs": signals.sm_activity_ratio,
        "tensor cores": signals.tensor_activity_ratio,
        "VRAM bandwidth": signals.dram_activity_ratio,
    }
    parts = [f"{name} {percent(share)}" for name, share in shares.items() if share is not None]
    return (f"in use: {', '.join(parts)}",) if parts else ()


def copying(series: Series[Gpu], signals: GpuSignals) -> Finding | None:
    gpu, idle = series.latest, 1 - (signals.utilization_ratio or 0)
    rate = max(series.rates(lambda each: each.pcie_bytes_total).values(), default=0)
    generation, lanes = best_link(series)
    capacity = _LANE_BYTES.get(int(generation), 0) * lanes
    if not capacity or rate / capacity < max(0.5 * idle, 0.1):
        return None
    best = (gpu.pcie_generation.get("max", generation), gpu.pcie_lanes.get("max", lanes))
    # The copies are load enough to judge the link by.
    degraded = bool(signals.pcie_degraded or is_degraded(series, 1, ()))
    replays = series.rate(lambda each: each.health.pcie_replays_total if each.health else None)
    link = f"the link runs at generation {generation:g} x{lanes:g}"
    return Finding(
        cause=Cause.PCIE,
        title="copies over PCIe" + ", on a degraded link" * degraded,
        evidence=(
            f"{size(rate)}/s cross PCIe, which takes at least {percent(min(rate / capacity, 1))} of the time",
            f"{link}, of a possible generation {best[0]:g} x{best[1]:g}" if degraded else link,
            *([f"{replays:.1f} packets a second are sent again"] if replays else []),
        ),
        action="reseat the card, or check its slot and riser"
        if degraded
        else "overlap the copies with pinned memory (pin_memory=True, non_blocking=True), and send smaller data types",
        # Without GPM the rate comes from a few short samples.
        confidence=Confidence.MEDIUM if "sm" in gpu.observed_seconds_total else Confidence.LOW,
    )
