"""Defines every configurable threshold once. The alert rules, dashboards and reference derive from this model."""

import zlib
from functools import cache
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from gpuwhy.settings import quantities

Ratio = Annotated[float, BeforeValidator(quantities.ratio)]
Amount = Annotated[float, BeforeValidator(quantities.amount)]
Size = Annotated[float, BeforeValidator(quantities.size)]
Throughput = Annotated[float, BeforeValidator(quantities.throughput)]
Duration = Annotated[float, BeforeValidator(quantities.duration)]


class Section(BaseModel):
    """Is the base of each config section. A section is frozen, refuses unknown keys and parses its own defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True)


def setting(default: Any, description: str) -> Any:
    """Declares a setting. The default is written as in the file, and the description goes into the manual."""
    return Field(default=default, description=description)


class Thresholds(Section):
    training_utilization: Ratio = setting(
        "80%", "A training GPU below this waits for input for over a fifth of the time that is paid for."
    )
    training_overload: Ratio = setting(
        "95%", "The top of the ideal training band. Above it the GPU itself is the limit, which is no fault."
    )
    inference_utilization: Ratio = setting(
        "70%", "Lower than for training, because a server needs room for bursts of requests."
    )
    inference_overload: Ratio = setting(
        "90%", "The top of the ideal inference band. Above it requests queue and tail latency grows."
    )
    idle_utilization: Ratio = setting(
        "1%", "A process that keeps its GPU no busier than this has no work, like an open notebook."
    )
    gpu_waiting_utilization: Ratio = setting(
        "90%", "A GPU below this counts as waiting. It is MLPerf Storage's pass mark."
    )
    clock_loss: Ratio = setting("15%", "From this far below the rated clock, throttling is a cause. Less is normal.")
    sm_activity: Ratio = setting("40%", "A busy GPU whose SMs are active less than this is mostly empty.")
    dram_activity: Ratio = setting("70%", "Real kernels top out near 90% of VRAM bandwidth, so this is memory-bound.")
    hang_after: Duration = setting("2m", "A busy GPU that does nothing for this long hangs. Less may be a slow rank.")
    cache_full: Ratio = setting("90%", "From here a server's KV cache admits hardly any new request.")
    inference_queue: Amount = setting("10", "A shorter queue comes and goes with bursts of requests.")
    lasting_loss: Ratio = setting("20%", "A GPU that keeps losing this much of its time is an incident: a ticket.")
    severe_loss: Ratio = setting("50%", "From this loss on, hardware or something that jobs share pages instead.")
    sharing_jobs: Amount = setting("2", "What slows this many jobs is the operator's problem, and not their owners'.")
    vram_high: Ratio = setting("60%", "VRAM above this leaves no room to double the batch.")
    vram_saturated: Ratio = setting("80%", "VRAM above this can run out on one long batch or on fragmentation.")
    vram_full_within: Duration = setting("30m", "Time enough to save a checkpoint before a leak ends the job.")
    slowdown: Ratio = setting("25%", "Heat or a power brake for this share of the time is no passing spike.")
    mfu: Ratio = setting("40%", "Well-tuned training of large models reaches about this share of peak FLOPS.")
    corrected_ecc_errors_per_hour: Amount = setting(
        "100", "A few corrected errors are normal; a steady stream points to failing memory."
    )
    cpu_saturation: Ratio = setting("95%", "From here a core counts as full; tick accounting rarely shows 100%.")
    iowait: Ratio = setting("10%", "The share of CPU time in iowait that matters on a host with few cores.")
    iowait_cores: Amount = setting("2", "On 224 cores, 8 blocked loaders are under 4%, so cores are counted too.")
    memory_available: Ratio = setting("10%", "With less RAM available, the page cache shrinks and OOM kills are near.")
    swap_used: Size = setting("0", "Any swap in use shows that RAM once ran short.")
    swap_traffic: Throughput = setting("0", "Any sustained swapping stalls the threads that it hits.")
    flash_latency: Duration = setting("10ms", "Flash answers in about a millisecond unless it is overloaded.")
    network_storage_latency: Duration = setting("50ms", "Leaves room for a round trip and a busy server.")
    rotating_latency: Duration = setting("100ms", "About ten queued seeks. Also the limit for devices of unknown kind.")
    storage_min_operations_per_second: Amount = setting("10", "With fewer, one slow operation would decide the mean.")
    filesystem_used: Ratio = setting("90%", "Above this share of space or inodes, a checkpoint may not fit.")
    filesystem_full_within: Duration = setting("1d", "Time enough to clear space in working hours.")
    packet_loss: Ratio = setting("0.1%", "From this loss on, TCP cannot fill a fast link.")
    tcp_retransmits: Ratio = setting("0.1%", "The same limit for loss anywhere on the path.")
    network_min_packets_per_second: Amount = setting("100", "With fewer, a few packets would decide the ratio.")
    rdma_loss_events_per_second: Amount = setting("0", "RDMA expects a lossless fabric, so any sustained loss counts.")
    fabric_errors_per_second: Amount = setting(
        "10", "From this rate, NVLink errors can slow a collective, and so can RDMA loss where packets are not counted."
    )
    fabric_pause: Ratio = setting("10%", "The same for the share of time in which the switch pauses a port.")
    rdma_congestion: Ratio = setting("5%", "Some marked packets are how RoCE steers. This many mean a crowded path.")
    probe_loss: Ratio = setting("1%", "At one probe a second, less than this is a single probe in a few minutes.")
    round_trip: Duration = setting("5ms", "Several times what one data centre needs. A target can have its own.")
    xid_memory: Duration = setting("1h", "How long an Xid keeps its alert firing. The event itself has no end.")
    mtu: Size = setting("9000", "Smaller frames cost more CPU per byte and keep RoCE from its largest packets.")
    training_traffic: Throughput = setting(
        "200MB/s", "More than a 1 Gb/s management port can carry, so it is taken for training traffic."
    )

    def checksum(self) -> str:
        """Returns a checksum by which the alert rules notice an exporter that has other thresholds.

        It covers only the values that differ from the defaults, so a release that adds a threshold keeps it.
        """
        changed = sorted(set(self) - set(_defaults()))
        return f"{zlib.crc32(repr(changed).encode()):08x}" if changed else "default"

    @model_validator(mode="after")
    def _bands_are_in_order(self) -> Self:
        for low, high in (
            ("training_utilization", "training_overload"),
            ("inference_utilization", "inference_overload"),
            ("vram_high", "vram_saturated"),
        ):
            if getattr(self, low) > getattr(self, high):
                low_value, high_value = (quantities.format_ratio(getattr(self, name)) for name in (low, high))
                raise ValueError(f"{low} ({low_value}) is above {high} ({high_value}); set both, the first lower")
        return self


@cache
def _defaults() -> Thresholds:
    return Thresholds()
