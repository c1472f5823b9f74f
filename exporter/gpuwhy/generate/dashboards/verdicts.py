"""The panels that show each GPU's verdict, for a node or for a job."""

from collections.abc import Callable

from gpuwhy.generate.dashboards import causes
from gpuwhy.generate.dashboards.panels import BAD, Chart, Column, Timeline, limit, rate, series
from gpuwhy.thresholds import Thresholds

Scope = Callable[[str], str]
"""Cuts a query of GPUs down to those that the dashboard is about."""


def timeline(legend: str, width: int, scope: Scope = str) -> Timeline:
    return Timeline(
        title="Bottleneck over time",
        description="One cause for each GPU. The table has its usual fix, and `gpuwhy diagnose` the evidence.",
        unit="none",
        queries={legend: scope(series("gpu_bottleneck_code"))},
        words=causes.NAMES,
        absent="No GPU",
        width=width,
    )


def time_lost(limits: Thresholds, width: int, scope: Scope = str) -> Chart:
    lost = scope(f"({rate('gpu_lost_seconds_total')} > 0)")
    gpus = f"count(group by (instance, gpu) ({scope(series('gpu_up'))}))"
    return Chart(
        title="GPU time lost",
        description="The mean over the GPUs, by cause. Mend the largest; a second limit stays hidden until then.",
        unit="percentunit",
        queries={"{{cause}}": f"sum by (cause) (max by (instance, gpu, cause) ({lost})) / scalar({gpus})"},
        colours=causes.COLOUR_BY_NAME,
        stacked=True,
        steps=limit(limits.severe_loss, BAD),
        top=1,
        absent="None lost",
        width=width,
    )


def cause_column(scope: Scope = str) -> Column:
    return Column(title="Bottleneck", query=scope(series("gpu_bottleneck_code")), words=causes.NAMES, pixels=140)


def fix_column() -> Column:
    return Column(title="Usual fix", query=series("gpu_bottleneck_code"), words=causes.USUAL_FIXES)
