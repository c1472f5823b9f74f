"""Where is GPU time being lost? It reads recording rules, so that it stays quick on thousands of GPUs."""

from gpuwhy.config import Config
from gpuwhy.generate.alerts import recording
from gpuwhy.generate.dashboards import causes
from gpuwhy.generate.dashboards.panels import (
    BAD,
    GPU,
    NODE,
    WORKLOAD,
    Chart,
    Column,
    Dashboard,
    Key,
    Link,
    Row,
    Stat,
    Table,
    floor,
    limit,
    selector,
)

_NO_RULES = "No recording rules"
# The worst nodes and jobs are those that lose time while someone holds their GPUs.
_HELD = 'cause!="idle"'
_HOURS = "suffix: h"
_SHOWN = 10


class _Ledger:
    def __init__(self, config: Config) -> None:
        self._hours_per_sample = f"{config.alerts.interval:g} / 3600"

    def hours(self, record: str, by: str, *matchers: str) -> str:
        """Each sample stands for one interval of the rules."""
        return f"sum by ({by}) (sum_over_time({selector(record, *matchers)}[$__range])) * {self._hours_per_sample}"

    def columns(self, hours: str) -> tuple[Column, ...]:
        return (
            Column(title="GPU-hours lost", query=hours, unit=_HOURS, pixels=130),
            Column(title="Cost", query=f"{hours} * $price", unit="short", pixels=90),
        )

    def worst(self, title: str, description: str, record: str, label: str, key: Key) -> Table:
        hours = f"topk({_SHOWN}, {self.hours(record, label, _HELD)})"
        main_cause = f"topk by ({label}) (1, {self.hours(record, f'{label}, cause', _HELD)})"
        return Table(
            title=title,
            description=description,
            keys={label: key},
            details={"cause": Key("Main cause", words=causes.BY_LABEL)},
            details_query=f"{main_cause} and on ({label}) {hours}",
            columns=self.columns(hours),
            highest_first="GPU-hours lost",
            absent="None lost",
            width=12,
            height=10,
        )


def fleet_dashboard(config: Config) -> Dashboard:
    ledger = _Ledger(config)
    worst = (
        ledger.worst(
            "Worst nodes",
            "Time lost while a GPU had a process. Open a node for its verdicts and their fixes.",
            recording.LOST_BY_NODE,
            "instance",
            NODE,
        ),
        ledger.worst(
            "Worst jobs",
            "A shared GPU's loss is split evenly, and goes to its largest cause. Open a job to compare its ranks.",
            recording.LOST_BY_WORKLOAD,
            "workload",
            WORKLOAD,
        ),
    )
    return Dashboard(
        name="fleet",
        description="Where is GPU time being lost?",
        shows_all_nodes=True,
        price=config.dashboards.price_per_gpu_hour,
        reaches_back="6h",
        step_seconds=config.alerts.interval,
        rows=(
            Row("Where is GPU time being lost?", (*_headlines(config, ledger), *_by_cause(ledger), *worst)),
            Row("Health", _health()),
        ),
    )


def _headlines(config: Config, ledger: _Ledger) -> tuple[Stat, ...]:
    gpus = f"sum({selector(recording.GPUS)})"
    lost = f"({ledger.hours(recording.LOST_BY_NODE, '', _HELD)} or 0 * {gpus})"
    return (
        Stat(
            title="GPUs",
            description="Those whose exporter is being scraped. If some are missing, look for GpuExporterDown.",
            unit="none",
            queries={"": gpus},
            absent=_NO_RULES,
            width=4,
        ),
        Stat(
            title="Busy now",
            description="The mean, with idle GPUs but not those under MIG. If it is low, the causes below say why.",
            unit="percentunit",
            queries={"": f"sum({selector(recording.BUSY_GPUS)}) / sum({selector(recording.MEASURED_GPUS)})"},
            steps=floor(config.thresholds.training_utilization),
            absent="No GPU",
            width=5,
        ),
        Stat(
            title="GPU-hours lost by jobs",
            description="In the chosen time, without GPUs that had no process. Start with the largest cause.",
            unit=_HOURS,
            queries={"": lost},
            absent="No GPU",
            width=5,
        ),
        Stat(
            title="Cost of that time",
            description="At the price given above. It is no promised saving: mend one cause and look again.",
            unit="short",
            queries={"": f"{lost} * $price"},
            absent="No GPU",
            width=5,
        ),
        Stat(
            title="Unhealthy GPUs",
            description="GPUs with a fault just now. The table under Health lists them.",
            unit="none",
            queries={"": f"count(group by (instance, gpu) ({selector(recording.FAULTS)})) or 0 * {gpus}"},
            steps=limit(1, BAD),
            absent="No GPU",
            width=5,
        ),
    )


def _by_cause(ledger: _Ledger) -> tuple[Chart | Table, ...]:
    return (
        Chart(
            title="GPUs' worth of time being lost",
            description="A height of 8 equals eight idle GPUs. If a band grows, see which nodes and jobs have it.",
            unit="short",
            queries={"{{cause}}": f"sum by (cause) ({selector(recording.LOST_BY_NODE)})"},
            colours=causes.COLOUR_BY_NAME,
            stacked=True,
            absent="None lost",
            width=15,
        ),
        Table(
            title="By cause",
            description="In the chosen time. Mend the largest first; `idle` is a matter for the scheduler.",
            keys={"cause": Key("Cause", words=causes.BY_LABEL)},
            columns=ledger.columns(ledger.hours(recording.LOST_BY_NODE, "cause")),
            highest_first="GPU-hours lost",
            absent="None lost",
            width=9,
        ),
    )


def _health() -> tuple[Table, ...]:
    drivers = selector(recording.DRIVERS)
    return (
        Table(
            title="Unhealthy GPUs",
            description="Open the node's hardware dashboard, then follow the runbook of its alert.",
            keys={"instance": Key("Node", 170, Link("hardware", "instance")), "gpu": GPU, "fault": Key("Fault")},
            columns=(Column(title="Faults on the GPU", query=_faults_on_each_gpu(), steps=limit(1, BAD), pixels=150),),
            absent="All healthy",
            width=12,
        ),
        Table(
            title="Driver versions",
            description="Nodes that share jobs should share a driver. Upgrade the smaller group.",
            keys={"model": Key("Model"), "driver_version": Key("Driver", 130)},
            columns=(
                Column(title="GPUs", query=f"sum by (model, driver_version) ({drivers})", pixels=80),
                Column(title="Nodes", query=f"count by (model, driver_version) ({drivers})", pixels=80),
            ),
            absent="No GPU",
            width=12,
        ),
    )


def _faults_on_each_gpu() -> str:
    faults = selector(recording.FAULTS)
    return f"{faults} * on (instance, gpu) group_left () count by (instance, gpu) ({faults})"
