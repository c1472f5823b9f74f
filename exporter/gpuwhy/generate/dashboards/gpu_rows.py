"""Defines the node dashboard's table of GPUs, and its rows for the GPUs and for PCIe."""

from dataclasses import replace

from gpuwhy.generate.dashboards import verdicts
from gpuwhy.generate.dashboards.panels import (
    BAD,
    CLEAR,
    GOOD,
    GPU,
    NOTICE,
    WARNING,
    WORKLOAD,
    Chart,
    Column,
    DashboardLink,
    Key,
    Row,
    Steps,
    Table,
    Word,
    floor,
    rate,
    series,
)
from gpuwhy.settings.config import Role
from gpuwhy.settings.quantities import format_ratio
from gpuwhy.settings.thresholds import Thresholds

_NO_GPU = "No GPU"
_GPU = "GPU {{gpu}}"


def vram_steps(limits: Thresholds) -> Steps:
    return Steps(GOOD, ((limits.vram_high, NOTICE), (limits.vram_saturated, WARNING)))


def gpu_table(limits: Thresholds) -> Table:
    gpu = "instance, gpu, uuid"
    # `topk` leaves one series for each GPU, even while the old and the new pod of an exporter overlap.
    roles = f"topk by ({gpu}) (1, {series('gpu_role_info')})"
    return Table(
        title="GPUs",
        description="Each GPU's bottleneck and its fix. `gpuwhy diagnose` on the node gives the evidence.",
        keys={"instance": Key("Node", 170, DashboardLink("hardware", "instance")), "gpu": GPU},
        details={"workload_role": Key("Role", 80), **verdicts.FINDING},
        details_query=verdicts.with_findings(roles),
        columns=(
            Column(title="State", query=series("gpu_up"), words={0: Word("down", BAD), 1: Word("up", GOOD)}, pixels=60),
            Column(title="Utilization", query=series("gpu_utilization_ratio"), unit="percentunit", pixels=95),
            Column(title="MFU", query=series("gpu_mfu_ratio"), unit="percentunit", steps=floor(limits.mfu), pixels=70),
            Column(
                title="VRAM",
                query=series("gpu_memory_saturation_ratio"),
                unit="percentunit",
                steps=vram_steps(limits),
                pixels=70,
            ),
            verdicts.cause_column(),
        ),
        absent=_NO_GPU,
        width=24,
        height=10,
    )


def pcie_row() -> Row:
    current = 'link="current"'
    return Row(
        "PCIe",
        (
            Chart(
                title="PCIe traffic",
                description="If it is high while the GPU waits, use pinned memory and send smaller data types.",
                unit="binBps",
                queries={f"{_GPU} {{{{direction}}}}": rate("gpu_pcie_bytes_total")},
                absent="Not reported",
                width=8,
            ),
            Chart(
                title="PCIe link",
                description="It may fall at idle. If it stays low under load, reseat the card.",
                unit="none",
                queries={
                    f"{_GPU} generation": series("gpu_pcie_generation", current),
                    f"{_GPU} lanes": series("gpu_pcie_lanes", current),
                },
                absent="No PCIe link",
                width=8,
            ),
            Chart(
                title="PCIe replays",
                description="A few are normal. If they keep coming, check the slot and the riser.",
                unit="ops",
                queries={_GPU: rate("gpu_pcie_replays_total")},
                absent="Not reported",
                width=8,
            ),
        ),
    )


def _workloads() -> Table:
    return Table(
        title="Who is on the GPUs",
        description="Open a job to compare its ranks. A GPU that is shared gives each job only a part of its time.",
        keys={"instance": Key("Node", 170), "gpu": GPU, "workload": replace(WORKLOAD, pixels=None)},
        columns=(Column(title="Share", query=series("gpu_share_ratio"), unit="percentunit", pixels=70),),
        absent="Nobody",
        width=8,
    )


def _utilization(role: Role, low: float, high: float) -> Chart:
    in_role = series("gpu_role_info", f'workload_role="{role}"')
    return Chart(
        title=f"Utilization, {role}",
        description=f"The green band, {format_ratio(low)} to {format_ratio(high)}, is ideal."
        " Below it the GPU waits for its input; above it the GPU is the limit.",
        unit="percentunit",
        queries={_GPU: f"{series('gpu_utilization_ratio')} and on (job, instance, gpu, uuid) {in_role}"},
        steps=Steps(CLEAR, ((low, GOOD), (high, CLEAR))),
        band=True,
        top=1,
        absent=f"No {role} GPU",
        width=8,
    )


def gpu_row(limits: Thresholds) -> Row:
    instance = f"{_GPU}/{{{{gpu_instance}}}} {{{{profile}}}}"
    return Row(
        "GPU",
        (
            _utilization(Role.TRAINING, limits.training_utilization, limits.training_overload),
            _utilization(Role.INFERENCE, limits.inference_utilization, limits.inference_overload),
            Chart(
                title="VRAM saturation",
                description="Near the top, use smaller batches with gradient accumulation. Inference servers"
                " reserve most VRAM by design.",
                unit="percentunit",
                queries={_GPU: series("gpu_memory_saturation_ratio")},
                steps=vram_steps(limits),
                top=1,
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="MFU",
                description="Reported or estimated, or else the ceiling that MFU cannot exceed."
                " If it is low on a busy GPU, try mixed precision or a larger batch; both change the results.",
                unit="percentunit",
                queries={
                    _GPU: series("gpu_mfu_ratio"),
                    f"{_GPU} at most": f"{series('gpu_mfu_ceiling_ratio')}"
                    f" unless ignoring (method) {series('gpu_mfu_ratio')}",
                },
                steps=floor(limits.mfu),
                top=1,
                absent=_NO_GPU,
                width=8,
            ),
            verdicts.peak(limits, 8),
            Chart(
                title="SM activity",
                description="Low on a busy GPU means kernels too small to fill it. Try a larger batch, which"
                " changes the results.",
                unit="percentunit",
                queries={_GPU: series("gpu_sm_activity_ratio")},
                steps=floor(limits.sm_activity),
                top=1,
                absent="Needs Hopper or DCGM",
                width=8,
            ),
            Chart(
                title="VRAM activity",
                description="The share of bandwidth on Hopper and newer, else the share of time with any access."
                " If it is high while MFU is low, fuse kernels.",
                unit="percentunit",
                queries={_GPU: f"{series('gpu_dram_activity_ratio')} or {series('gpu_memory_activity_ratio')}"},
                top=1,
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="MIG instances",
                description="MIG gives no utilization or verdict. If one is mostly empty, use a smaller profile.",
                unit="percentunit",
                queries={
                    f"{instance} SMs": series("gpu_mig_activity_ratio", 'signal="sm"'),
                    f"{instance} VRAM": series("gpu_mig_memory_saturation_ratio"),
                },
                top=1,
                absent="No MIG",
                width=8,
            ),
            _workloads(),
        ),
    )
