from collections.abc import Iterator

from gpuwhy.config import Config, Severity
from gpuwhy.generate.alerts.rule import GPU, PERCENT, Queries, Rule, number
from gpuwhy.model.cause import FIXES, MENDABLE, Cause
from gpuwhy.model.pattern import TRAITS
from gpuwhy.quantities import format_duration, format_ratio

_HELD_BACK, _SEVERE = "gpu_cause:gpuwhy_gpu_bottleneck:current", "gpu_cause:gpuwhy_gpu_lost_seconds:severe"


def records(config: Config) -> dict[str, str]:
    """The alerts use each twice, which would double the cost on a large fleet."""
    query, each_cause = Queries(config), "max by (job, instance, gpu, uuid, cause, subsystem)"
    held_back, lost = query.has_cause('subsystem!="none"'), query.lost_time(f'cause=~"{"|".join(MENDABLE)}"')
    owners_own = "|".join(pattern for pattern, traits in TRAITS.items() if not traits.pages)
    is_the_jobs = query.series("gpu_verdict_info", f'pattern=~"{owners_own}"')
    return {
        _HELD_BACK: f"{each_cause} ({held_back})",
        _SEVERE: f"{each_cause} ({lost} > {number(config.thresholds.severe_loss)})"
        f"\nunless on (job, instance, gpu, uuid, cause) {is_the_jobs}",
    }


def rules(config: Config) -> Iterator[Rule]:
    query, limit = Queries(config), config.thresholds.severe_loss
    yield Rule(
        name="GpuBottleneck",
        severity=Severity.WARNING,
        subsystem=None,
        conditions=(query.with_workload(query.recorded(_HELD_BACK)),),
        hold=config.alerts.cause_hold,
        summary="One cause keeps holding a GPU back.",
        description=f"{GPU} has been held back by {{{{ $labels.cause }}}}"
        f" for over {format_duration(config.alerts.cause_hold)}.",
        action=action_for(tuple(FIXES)),
    )
    yield Rule(
        name="GpuBottleneckSevere",
        severity=Severity.CRITICAL,
        subsystem=None,
        conditions=(query.with_workload(query.recorded(_SEVERE)),),
        hold=config.alerts.cause_hold,
        summary="A cause that can be mended takes much of a GPU's time.",
        description=f"{GPU} loses {PERCENT} of its time to {{{{ $labels.cause }}}}, above {format_ratio(limit)}.",
        action=action_for(MENDABLE),
    )


def action_for(causes: tuple[Cause, ...]) -> str:
    branches = "".join(f'{{{{- if eq $labels.cause "{cause}" }}}}{FIXES[cause]}{{{{ end }}}}\n' for cause in causes)
    return branches.rstrip() + " `gpuwhy diagnose` on the node gives the evidence."
