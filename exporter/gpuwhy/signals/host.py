"""Declares and derives the gauges of the host's CPUs and memory."""

import math
from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.cpu import CpuTimes, Pressure
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.metric import Breakdown, Gauge, Record
from gpuwhy.model.window import Sample, Window
from gpuwhy.signals.series import Series, share, total

# A reading is stamped with the time at which it began, and its values may have been taken up to this much later.
_LATE_SECONDS = 2.0


@dataclass(frozen=True, kw_only=True)
class HostSignals(Record):
    cpu_busy_ratio: Annotated[float | None, Gauge("Share of all cores' time that was neither idle nor iowait.")]
    cpu_busiest_core_ratio: Annotated[float | None, Gauge("The busy share of the busiest core.")]
    cpu_iowait_ratio: Annotated[float | None, Gauge("Share of all cores' time spent idle, waiting for I/O.")]
    cpu_iowait_cores: Annotated[float | None, Gauge("Mean number of cores waiting for I/O, undiluted by core count.")]
    pressure_waiting_ratio: Annotated[
        Breakdown, Gauge("Share of the window in which some task waited for the resource.", by="resource")
    ]
    memory_available_ratio: Annotated[float | None, Gauge("Share of RAM that is available.")]
    swap_bytes_per_second: Annotated[Breakdown, Gauge("Swap traffic, `in` and `out`.", by="direction")]


def host_signals(window: Window) -> HostSignals:
    cpu = Series(steady_cpu_times(window))
    modes = cpu.rates(lambda times: times.seconds_total)
    busy = {mode: cores for mode, cores in modes.items() if mode not in ("idle", "iowait")}
    waiting = Series(window.samples(Pressure)).rates(lambda pressure: pressure.waiting_seconds_total)
    memory = window.latest(Memory) or Memory()
    return HostSignals(
        cpu_busy_ratio=share(total(busy), total(modes)),
        cpu_busiest_core_ratio=max(core_shares(cpu).values(), default=None),
        cpu_iowait_ratio=share(modes.get("iowait"), total(modes)),
        cpu_iowait_cores=modes.get("iowait"),
        pressure_waiting_ratio={resource: min(rate, 1.0) for resource, rate in waiting.items()},
        memory_available_ratio=share(memory.memory_available_bytes, memory.memory_size_bytes),
        swap_bytes_per_second=Series(window.samples(Paging)).rates(lambda paging: paging.swap_bytes_total),
    )


def steady_cpu_times(window: Window) -> tuple[Sample[CpuTimes], ...]:
    """Returns the CPU readings since a counter last leapt or fell, as a VM's can when it is paused or moved."""
    samples = window.samples(CpuTimes)
    for index in range(len(samples) - 1, 0, -1):
        if _is_a_break(samples[index - 1], samples[index]):
            return samples[index:]
    return samples


def _is_a_break(earlier: Sample[CpuTimes], later: Sample[CpuTimes]) -> bool:
    (began, before), (ended, after) = earlier, later
    gained = sum(after.seconds_total.values()) - sum(before.seconds_total.values())
    possible = (ended - began + _LATE_SECONDS) * (after.cores or math.inf)
    # A core that comes back online can have lost its idle time, which takes that much off the sum of all cores.
    elapsed_before = {core: elapsed for core, (_, elapsed) in before.per_core.items()}
    has_lost_time = any(
        elapsed < elapsed_before.get(core, elapsed) - 1 for core, (_, elapsed) in after.per_core.items()
    )
    return (
        gained > possible
        or has_lost_time
        or before.cores != after.cores
        or before.seconds_total.keys() != after.seconds_total.keys()
    )


def core_shares(cpu: Series[CpuTimes]) -> dict[int, float]:
    """Returns the busy share of each core that was online at both ends of the series."""
    if len(cpu.samples) < 2:
        return {}
    before, seconds = cpu.samples[0].value.per_core, cpu.samples[-1].at - cpu.samples[0].at
    shares = {}
    for core, (busy, elapsed) in cpu.latest.per_core.items():
        busy_before, elapsed_before = before.get(core, (busy, elapsed))
        if 0 < elapsed - elapsed_before <= seconds + _LATE_SECONDS and busy >= busy_before:
            shares[core] = min((busy - busy_before) / (elapsed - elapsed_before), 1.0)
    return shares
