"""Declares and derives the gauges of each GPU."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.gpu import Gpu, GpuId
from gpuwhy.model.metric import Breakdown, Gauge, known
from gpuwhy.model.window import SourceState
from gpuwhy.signals.facts import Facts, GpuFacts
from gpuwhy.signals.holders import workload_shares
from gpuwhy.signals.mig import MigSignals, mig_signals
from gpuwhy.signals.series import share
from gpuwhy.signals.xid import XidSignals, xid_signals


@dataclass(frozen=True, kw_only=True)
class GpuSignals(GpuId):
    up: Annotated[bool, Gauge("0 while a known GPU cannot be read.")]
    role_info: Annotated[
        Breakdown,
        Gauge("The GPU's role, `training` or `inference`. Always one series, at 1.", by="workload_role"),
    ]
    share_ratio: Annotated[
        Breakdown,
        Gauge("The GPU's jobs, each under one name on all its nodes, with its share of the GPU.", by="workload"),
    ] = field(default_factory=dict)
    utilization_ratio: Annotated[
        float | None, Gauge("Share of the window in which a kernel or a copy was running, as nvidia-smi shows it.")
    ] = None
    compute_ratio: Annotated[
        float | None, Gauge("Share of the window in which a kernel was running, without copies. From GPM.")
    ] = None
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
    rated_clock_hertz: Annotated[float | None, Gauge("The SM clock that the MFU estimates are relative to.")] = None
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
    mfu_ceiling_ratio: Annotated[
        float | None, Gauge("What MFU cannot exceed: busy share x clock / the clock of its peak, capped at 1.")
    ] = None
    pcie_degraded: Annotated[
        bool | None, Gauge("1 if the PCIe link is slower or narrower than it should be. Only under load.")
    ] = None
    xids: tuple[XidSignals, ...] = ()
    mig: tuple[MigSignals, ...] = ()


def gpu_signals(facts: Facts) -> tuple[GpuSignals, ...]:
    """Returns the gauges of each known GPU, and of each that the config expects but no driver lists."""
    known_ones = (_answering(each, facts) if each.is_up else _down(each.gpu, facts) for each in facts.gpus)
    return (*known_ones, *(_down(gpu, facts) for gpu in _missing(facts)))


def _down(gpu: Gpu, facts: Facts) -> GpuSignals:
    settings = facts.host.config.gpus
    role = settings.pinned_role(gpu.gpu, gpu.uuid) or settings.role
    xids = xid_signals(facts.window, gpu) if gpu.uuid or gpu.product else ()
    return GpuSignals(gpu=gpu.gpu, uuid=gpu.uuid, up=False, role_info={role: 1}, xids=xids)


def _missing(facts: Facts) -> list[Gpu]:
    """Returns a placeholder for each GPU that the config expects beyond the known ones.

    There are none while a driver's source is still starting, since it may yet list more GPUs.
    """
    expected = facts.host.config.gpus.expected_count
    if expected is None or any(each.state is SourceState.STARTING for each in facts.window.gpu_drivers):
        return []
    taken = [each.gpu.gpu for each in facts.gpus]
    free = [index for index in range(expected) if index not in taken]
    return [Gpu(gpu=index, uuid="") for index in free[: max(expected - len(taken), 0)]]


def _answering(own: GpuFacts, facts: Facts) -> GpuSignals:
    gpu, work, activity = own.gpu, own.work, own.whole_window
    free = share(gpu.memory_free_bytes, gpu.memory_size_bytes)
    return GpuSignals(
        gpu=gpu.gpu,
        uuid=gpu.uuid,
        up=True,
        role_info={work.role: 1},
        share_ratio=workload_shares(gpu, work.workloads, activity.process_shares if len(work.workloads) > 1 else {}),
        utilization_ratio=activity.utilization,
        compute_ratio=activity.gpm.get("graphics"),
        memory_saturation_ratio=None if free is None else 1 - free,
        memory_activity_ratio=activity.memory,
        sm_activity_ratio=activity.units.get("sm"),
        tensor_activity_ratio=activity.units.get("tensor"),
        dram_activity_ratio=activity.units.get("dram"),
        rated_clock_hertz=own.mfu_clock_hertz,
        mfu_ratio=_mfu(own),
        mfu_problem_info={work.mfu_problem: 1} if work.mfu_problem else {},
        # An upper bound takes the higher of an interval's two clocks, since the GPU may have gone idle just before it
        # was read.
        mfu_ceiling_ratio=activity.at_clock("busy", own.rated_clock_hertz, max),
        pcie_degraded=own.is_link_degraded,
        xids=xid_signals(facts.window, gpu),
        mig=mig_signals(activity.series),
    )


def _mfu(facts: GpuFacts) -> Breakdown:
    """Returns the MFU under the name of its method. Reported FLOPs are preferred to an estimate."""
    if facts.work.reported_mfu is not None:
        return known(reported=facts.work.reported_mfu)
    activity = facts.whole_window
    estimate = activity.mfu(facts.mfu_clock_hertz)
    # A GPU without counters of its own (GPM) has its tensor activity from dcgm-exporter.
    return known(tensor_activity=estimate) if activity.gpm else known(dcgm=estimate)


def mfu_advice(facts: GpuFacts) -> str | None:
    """Returns a line for the log that says why a job's reported FLOPs give no MFU, if that is so."""
    gpu, work = facts.gpu, facts.work
    precision = work.reports[0].report.precision if work.reports else work.server.precision if work.server else "bf16"
    if work.mfu_problem == "unknown_peak":
        return (
            f"the {precision} peak of {gpu.model} is not known, so there is no reported MFU; give its dense TFLOPS"
            f" in the config, as `gpus: {{peak_tflops: {{{gpu.model}: {{{precision}: 100}}}}}}`"
        )
    if work.mfu_problem:
        return (
            f"the FLOPs reported for GPU {gpu.gpu} are above its {precision} peak, so there is no reported MFU;"
            " count only that GPU's share of the tokens, and check flops_per_token and precision"
        )
    return None
