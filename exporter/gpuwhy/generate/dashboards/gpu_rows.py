from gpuwhy.config import Role
from gpuwhy.generate.dashboards.panels import (
    BAD,
    CLEAR,
    GOOD,
    NOTICE,
    WARNING,
    Chart,
    Column,
    Row,
    Steps,
    Table,
    floor,
    limit,
    rate,
    series,
)
from gpuwhy.quantities import format_ratio
from gpuwhy.thresholds import Thresholds

_NO_GPU = "No GPU"
_GPU = "GPU {{gpu}}"


def _vram_steps(limits: Thresholds) -> Steps:
    return Steps(GOOD, ((limits.vram_high, NOTICE), (limits.vram_saturated, WARNING)))


def _with_label(rows: str, label: str, source: str) -> str:
    """A row that the source lacks stays, without the label."""
    same = "on (job, instance, gpu, uuid)"
    return f"({rows} * {same} group_left ({label}) {source} or {same} {rows})"


def gpu_table(limits: Thresholds) -> Table:
    core = 'sensor="core"'
    return Table(
        title="GPUs",
        description="A GPU with a process but a low busy share is waiting: `gpuwhy diagnose` gives the fix.",
        keys={"instance": "Node", "gpu": "GPU"},
        widths={"instance": 160, "gpu": 55, "model": 220, "workload_role": 90, "cause": 140},
        details={"model": "Model", "workload_role": "Role", "cause": "Bottleneck"},
        details_query=_with_label(
            _with_label(series("gpu_role_info"), "model", series("gpu_info")),
            "cause",
            f"({series('gpu_bottleneck')} == 1)",
        ),
        columns=(
            Column(
                title="State",
                query=series("gpu_up"),
                unit="none",
                steps=Steps(BAD, ((1, GOOD),)),
                words={0: "down", 1: "up"},
            ),
            Column(title="Processes", query=series("gpu_processes"), unit="none"),
            Column(title="Busy", query=series("gpu_utilization_ratio"), unit="percentunit"),
            Column(title="MFU", query=series("gpu_mfu_ratio"), unit="percentunit", steps=floor(limits.mfu)),
            Column(
                title="VRAM",
                query=series("gpu_memory_saturation_ratio"),
                unit="percentunit",
                steps=_vram_steps(limits),
            ),
            Column(title="Power", query=series("gpu_power_watts"), unit="watt"),
            Column(title="Temperature", query=series("gpu_temperature_celsius", core), unit="celsius"),
            Column(title="Bad ECC", query=series("gpu_ecc_uncorrected_errors"), unit="none", steps=limit(1, BAD)),
        ),
        absent=_NO_GPU,
        width=24,
        height=10,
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
    sm, corrected, held_back = 'clock="sm"', 'kind="corrected"', 'subsystem!="none"'
    return Row(
        "GPU",
        (
            _utilization(Role.TRAINING, limits.training_utilization, limits.training_overload),
            _utilization(Role.INFERENCE, limits.inference_utilization, limits.inference_overload),
            Chart(
                title="VRAM saturation",
                description="Near the top, lower the batch size. Inference servers reserve most VRAM by design.",
                unit="percentunit",
                queries={_GPU: series("gpu_memory_saturation_ratio")},
                steps=_vram_steps(limits),
                top=1,
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="MFU",
                description="Estimated from tensor activity, or else the ceiling that MFU cannot exceed."
                " If it is low on a busy GPU, try mixed precision or a larger batch.",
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
            Chart(
                title="SM activity",
                description="Low on a busy GPU means kernels too small to fill it. Try a larger batch.",
                unit="percentunit",
                queries={_GPU: series("gpu_sm_activity_ratio")},
                steps=floor(limits.sm_activity),
                top=1,
                absent="Needs Hopper or newer",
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
                title="Power against its limit",
                description="Reaching the limit under load is normal. It matters only if the clock falls with it.",
                unit="percentunit",
                queries={_GPU: f"{series('gpu_power_watts')} / {series('gpu_power_limit_watts')}"},
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="Temperature",
                description="One GPU far above its siblings under the same load has a cooling problem.",
                unit="celsius",
                queries={f"{_GPU} {{{{sensor}}}}": series("gpu_temperature_celsius")},
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="SM clock",
                description="It falls at idle. If it falls under load, see the throttle reasons.",
                unit="hertz",
                queries={_GPU: series("gpu_clock_hertz", sm)},
                absent=_NO_GPU,
                width=8,
            ),
            Chart(
                title="GPU time lost",
                description="By cause. `gpuwhy diagnose` on the node gives the evidence and the fix.",
                unit="percentunit",
                queries={f"{_GPU} {{{{cause}}}}": f"{rate('gpu_lost_seconds_total', held_back)} > 0"},
                steps=limit(limits.severe_loss, BAD),
                top=1,
                absent="None lost",
                width=8,
            ),
            Chart(
                title="Time throttled",
                description="For thermal reasons check the cooling; for a power brake, the power supply.",
                unit="percentunit",
                queries={f"{_GPU} {{{{reason}}}}": f"{rate('gpu_throttled_seconds_total')} > 0"},
                top=1,
                absent="Not throttled",
                width=8,
            ),
            Chart(
                title="Corrected memory errors in an hour",
                description="A few are normal. Above the line, plan a service.",
                unit="short",
                queries={_GPU: f"increase({series('gpu_ecc_errors_total', corrected)}[1h])"},
                steps=limit(limits.corrected_ecc_errors_per_hour),
                absent="No ECC",
                width=8,
            ),
        ),
    )
