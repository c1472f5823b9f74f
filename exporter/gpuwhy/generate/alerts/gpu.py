"""Defines the alerts on a GPU's utilization, MFU, memory use and memory errors."""

from collections.abc import Iterator

from gpuwhy.generate.alerts.messages import its_account, jobs_on_the_gpu
from gpuwhy.generate.alerts.rule import FOR_THE_OWNER, GPU, PERCENT, SAME_GPU, Queries, Rule, number, with_namespace
from gpuwhy.report.peak import LOSSES
from gpuwhy.settings.config import Config, Role, Severity
from gpuwhy.settings.quantities import format_duration, format_ratio

_FILLING = "gpu:gpuwhy_gpu_memory_saturation_ratio:filling"


def records(config: Config) -> dict[str, str]:
    """Records the VRAM saturation of the GPUs that are nearly full and, by their trend, will soon run out."""
    limits, query = config.thresholds, Queries(config)
    free, over = query.series("gpu_memory_free_bytes"), format_duration(config.alerts.average_over)
    # The trend is short and must last for the hold time, so one step up, as at a job's start, does not fire.
    return {
        _FILLING: f"max by (job, instance, gpu, uuid) (\n"
        f"  {query.series('gpu_memory_saturation_ratio')} > {number(limits.vram_saturated)}\n"
        f"  and predict_linear({free}[{over}], {number(limits.vram_full_within)}) < 0\n)"
    }


def rules(config: Config) -> Iterator[Rule]:
    yield from _utilization(config)
    yield from _efficiency(config)
    yield from _memory(config)
    yield from _errors(config)


def _utilization(config: Config) -> Iterator[Rule]:
    limits, query = config.thresholds, Queries(config)
    utilization = query.average("gpu_utilization_ratio")
    for role, low, high in (
        (Role.TRAINING, limits.training_utilization, limits.training_overload),
        (Role.INFERENCE, limits.inference_utilization, limits.inference_overload),
    ):
        in_role = f"and {SAME_GPU} {query.role(role)}"
        yield Rule(
            name="GpuUnderutilized",
            severity=Severity.WARNING,
            subsystem="gpu",
            labels={"workload_role": role},
            conditions=(f"{utilization} < {number(low)}", f"and {SAME_GPU} {query.has_work()}", in_role),
            summary="A GPU that has work is often idle.",
            description=f"{GPU} is busy {PERCENT} of the time; {role} should reach {format_ratio(low)}.",
            action="Run `gpuwhy diagnose` on the node, or open /api/v1/diagnosis on its exporter.",
        )
        yield Rule(
            name="GpuOverloaded",
            severity=Severity.INFO,
            subsystem="gpu",
            labels={"workload_role": role},
            conditions=(f"{utilization} > {number(high)}", in_role),
            summary="A GPU has no headroom left.",
            description=f"{GPU} is busy {PERCENT} of the time, above the ideal {role} band"
            f" of {format_ratio(low)} to {format_ratio(high)}.",
            action="Nothing is wrong if the job is fast enough. Otherwise add GPUs or replicas.",
        )


def _efficiency(config: Config) -> Iterator[Rule]:
    limit, query = config.thresholds.mfu, Queries(config)
    mfu = f"max without (method) {query.average('gpu_mfu_ratio')}"
    yield Rule(
        name="GpuMfuLow",
        severity=Severity.WARNING,
        subsystem="gpu",
        conditions=(
            f"({mfu}\n  or {query.average('gpu_mfu_ceiling_ratio')}) < {number(limit)}",
            f"and {SAME_GPU} {query.has_work()}",
            f"and {SAME_GPU} {query.role(Role.TRAINING)}",
        ),
        summary="A training GPU uses little of its peak FLOPS.",
        description=f"{GPU} has an MFU of {PERCENT}, below {format_ratio(limit)}."
        f" This is an estimate, or an upper bound on a GPU without tensor counters.{_largest_loss(query)}",
        action="`gpuwhy diagnose` on the node shows where the GPU's peak goes, and the step that this calls for.",
    )


def _largest_loss(query: Queries) -> str:
    """Returns a template that names the GPU's largest loss of peak FLOPS.

    The annotation looks the loss up, since a label that changes would restart the alert's hold time.
    """
    shares = query.series("gpu_peak_share_ratio", "instance=%q", "uuid=%q", 'part!="tensor"')
    words = "".join(f'{{{{ if eq .Labels.part "{part}" }}}}{text}{{{{ end }}}}' for part, text in LOSSES.items())
    return (
        f"{{{{ range printf `topk(1, {shares})` $labels.instance $labels.uuid | query }}}}"
        f" It loses {{{{ .Value | humanizePercentage }}}} of its peak to {words}.{{{{ end }}}}"
    )


def _memory(config: Config) -> Iterator[Rule]:
    limits, query = config.thresholds, Queries(config)
    saturation = query.series("gpu_memory_saturation_ratio")
    yield Rule(
        name="GpuMemoryHigh",
        severity=Severity.INFO,
        subsystem="gpu",
        conditions=(f"{saturation} > {number(limits.vram_high)}",),
        summary="Much of a GPU's memory is in use.",
        description=f"{GPU} has {PERCENT} of its VRAM in use, above {format_ratio(limits.vram_high)}.",
        action="Check the headroom before raising the batch size or the sequence length.",
    )
    exemption = () if config.alerts.vram_alert_on_inference else (f"unless {SAME_GPU} {query.role(Role.INFERENCE)}",)
    yield Rule(
        name="GpuMemorySaturated",
        severity=Severity.WARNING,
        subsystem="gpu",
        conditions=(f"{saturation} > {number(limits.vram_saturated)}", *exemption),
        summary="A GPU's memory is nearly full.",
        description=f"{GPU} has {PERCENT} of its VRAM in use, above {format_ratio(limits.vram_saturated)}.",
        action="If the job runs out of memory, use activation checkpointing, or smaller batches with accumulation.",
    )
    yield Rule(
        name="GpuMemoryRunningOut",
        severity=Severity.WARNING,
        subsystem="gpu",
        labels=FOR_THE_OWNER,
        conditions=(with_namespace(query.with_user(query.with_workload(query.recorded(_FILLING)))),),
        annotations=its_account(config),
        hold=config.alerts.cause_hold,
        summary="A GPU's memory is about to run out.",
        description=f"{GPU} has {PERCENT} of its VRAM in use, and at this rate runs out within"
        f" {format_duration(limits.vram_full_within)}.",
        action="Save a checkpoint now. Then look for tensors that are kept from step to step.",
    )


def _errors(config: Config) -> Iterator[Rule]:
    limit, query = config.thresholds.corrected_ecc_errors_per_hour, Queries(config)
    yield Rule(
        name="GpuMemoryErrors",
        severity=Severity.CRITICAL,
        subsystem="gpu",
        labels={"kind": "uncorrected"},
        # Unlike an increase, the count shows errors from before the first scrape, and lasts until the reset.
        conditions=(f"{query.series('gpu_ecc_uncorrected_errors')} > 0",),
        hold=config.alerts.fault_hold,
        summary="A GPU's memory has errors.",
        description=f"{GPU} has had {{{{ $value }}}} uncorrected memory error(s) since its last reset.",
        action="Drain the node and reset the GPU. If errors return, have it replaced.",
        annotations=jobs_on_the_gpu(config),
    )
    corrected = query.series("gpu_ecc_errors_total", 'kind="corrected"')
    yield Rule(
        name="GpuMemoryErrors",
        severity=Severity.WARNING,
        subsystem="gpu",
        labels={"kind": "corrected"},
        conditions=(f"increase({corrected}[1h]) > {number(limit)}",),
        summary="A GPU's memory has errors.",
        description=f"{GPU} corrected {{{{ $value | humanize }}}} memory errors in an hour, above {number(limit)}.",
        action="No data was lost. Check `nvidia-smi -q -d ECC,ROW_REMAPPER` and plan a service.",
    )
