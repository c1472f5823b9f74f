"""What an alert is made of, and the pieces of PromQL that several share."""

from dataclasses import dataclass, field

from gpuwhy.config import Config, Role, Severity
from gpuwhy.quantities import format_duration

SAME_HOST = "on (job, instance)"
SAME_GPU = "on (job, instance, gpu, uuid)"
PERCENT = "{{ $value | humanizePercentage }}"
HOST = "{{ $labels.instance }}"
GPU = "GPU {{ $labels.gpu }} of {{ $labels.instance }}"


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Several rules can share a name, if their labels differ."""

    name: str
    severity: Severity
    subsystem: str | None
    """None where the series brings its own."""
    conditions: tuple[str, ...]
    """The lines of the expression. The first gives the alert its labels and its value."""
    summary: str
    description: str
    action: str
    hold: float | None = None
    """Seconds; the symptom hold time if None."""
    labels: dict[str, str] = field(default_factory=dict)
    dashboard: str = "node"


def number(value: float) -> str:
    return f"{value:.12g}"


class Queries:
    def __init__(self, config: Config) -> None:
        self._config = config

    def series(self, name: str, *matchers: str) -> str:
        selector = ", ".join((f'job="{self._config.alerts.job}"', *matchers))
        return f"gpuwhy_{name}{{{selector}}}"

    def recorded(self, name: str) -> str:
        return f'{name}{{job="{self._config.alerts.job}"}}'

    def average(self, name: str, *matchers: str) -> str:
        """Smooths bursty jobs."""
        return self._recent("avg_over_time(", name, *matchers)

    def median(self, name: str, *matchers: str) -> str:
        """For ratios and for "any loss": neither one wild window nor one clean one decides."""
        return self._recent("quantile_over_time(0.5, ", name, *matchers)

    def _recent(self, opening: str, name: str, *matchers: str) -> str:
        """A range outlives its series by its whole length, so the series must still be there."""
        series = self.series(name, *matchers)
        return f"({opening}{series}[{format_duration(self._config.alerts.average_over)}]) and {series})"

    def with_workload(self, gpus: str, or_without: bool = True) -> str:
        """Adds `workload` where the GPU has just one, and drops labels that change with the exporter's pod."""
        own = f"max by (job, instance, gpu, uuid, cause, subsystem) ({gpus})"
        # While a pod is replaced, the series of its last job linger beside those of the new one.
        owner = f"topk by (job, instance, gpu, uuid) (1, {self.series('gpu_share_ratio')} == 1)"
        others = f"  or ignoring (workload) {own}\n" if or_without else ""
        return f"(\n  {own}\n  * {SAME_GPU} group_left (workload) {owner}\n{others})"

    def lost_time(self, matcher: str) -> str:
        """Over a short range, so that a page comes before the symptoms' tickets, and a large fleet stays cheap."""
        over = format_duration(min(self._config.alerts.average_over, 120))
        return f"rate({self.series('gpu_lost_seconds_total', matcher)}[{over}])"

    def role(self, role: Role) -> str:
        return self.series("gpu_role_info", f'workload_role="{role}"')

    def has_process(self) -> str:
        return f"{self.series('gpu_processes')} > 0"

    def has_cause(self, matcher: str) -> str:
        return f"{self.series('gpu_bottleneck', matcher)} == 1"

    def has_work(self) -> str:
        no_work = self.has_cause('cause="no_work"')
        # Without utilization, as under MIG, nothing tells work from no work.
        return f"({self.has_process()} and {self.series('gpu_utilization_ratio')}\n  unless {SAME_GPU} {no_work})"
