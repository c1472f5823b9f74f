"""Generates the manual's reference pages. `python -m gpuwhy.generate.reference docs` writes them."""

import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.history.archive import HistoryMetrics
from gpuwhy.history.counters import WorkloadMetrics
from gpuwhy.history.finding_counters import FindingText, JobFindingMetrics
from gpuwhy.history.rank_counters import RankMetrics
from gpuwhy.model.cause import Cause
from gpuwhy.model.metric import MetricField, declared_in
from gpuwhy.report.metrics import VerdictMetrics
from gpuwhy.runtime.sources import all_sources
from gpuwhy.settings.config import NAMED_SETTINGS, Config
from gpuwhy.signals.exporter import OwnErrors, Reloads
from gpuwhy.signals.node import NodeSignals

_NOTICE = "<!-- Written by `make generate` from the code. -->"


def declared_metrics() -> Iterator[tuple[MetricField, tuple[str, ...]]]:
    """Yields each metric that the exporter can publish, with the names of its labels."""
    yield from declared_in(NodeSignals)
    yield from declared_in(VerdictMetrics)
    yield from declared_in(Reloads)
    yield from declared_in(OwnErrors)
    yield from declared_in(WorkloadMetrics)
    yield from declared_in(JobFindingMetrics)
    yield from declared_in(FindingText)
    yield from declared_in(RankMetrics)
    yield from declared_in(HistoryMetrics)
    # Several sources can fill the same metrics, as the GPU drivers do.
    by_name = {
        metric.name: (metric, labels)
        for source in all_sources(Config, 30)
        for metric, labels in declared_in(source.reading)
    }
    yield from by_name.values()


def reference_pages() -> dict[str, str]:
    return {"causes.md": _causes_page(), "metrics.md": _metrics_page(), "settings.md": _settings_page()}


def _table(head: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [head, ("---",) * len(head), *rows]
    return "".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |\n" for line in lines)


def _causes_page() -> str:
    subsystems = list(dict.fromkeys(cause.subsystem for cause in Cause))
    causes = sorted(Cause, key=lambda cause: subsystems.index(cause.subsystem))
    patterns = sorted(Pattern, key=lambda each: causes.index(each.causes[0]) if each.causes else len(causes))
    cause_rows = ((cause.subsystem, f"`{cause}`", cause.meaning) for cause in causes)
    pattern_rows = (
        (", ".join(f"`{cause}`" for cause in each.causes) or "several", f"`{each}`", each.evidence) for each in patterns
    )
    return (
        f"{_NOTICE}\n# Causes and patterns\n\n"
        "A cause is what holds a GPU back. A pattern is a more exact diagnosis within a cause.\n\n"
        "## Causes\n\n"
        "Names such as `hang_after` are [settings](settings.md#thresholds).\n\n"
        f"{_table(('Subsystem', 'Cause', 'Meaning'), cause_rows)}\n"
        "`vram_bandwidth`, `small_kernels` and `no_tensor_cores` need a Hopper or newer GPU, or dcgm-exporter.\n\n"
        "## Patterns\n\n"
        "With stacks, the fix fits the library call that takes the time, and the job's framework.\n\n"
        f"{_table(('Cause', 'Pattern', 'Evidence'), pattern_rows)}"
    )


def _metrics_page() -> str:
    rows = sorted(
        (
            f"`{metric.name}`",
            type(metric.kind).__name__.lower(),
            ", ".join(labels),
            metric.kind.help,
        )
        for metric, labels in declared_metrics()
    )
    return (
        f"{_NOTICE}\n# Metrics\n\n"
        "Rates and ratios are means over the window (`--window`). What cannot be read has no series.\n"
        "The standard `process_*` metrics describe the exporter's main process.\n"
        "[How it measures](hardware.md#how-it-measures) has the methods.\n\n"
        f"{_table(('Name', 'Type', 'Labels', 'Meaning'), rows)}\n"
        f"`gpuwhy_gpu_bottleneck_code` is {', '.join(f'{cause.code} for `{cause}`' for cause in Cause)}.\n"
    )


def _settings_page() -> str:
    page = f"{_NOTICE}\n# Settings\n\n"
    page += "Every key of the [config file](deployment.md#changing-the-settings), with its default.\n"
    for name, section in Config():
        nested = {
            f"{parent_key}.NAME.{key}": each
            for (section_name, parent_key), model in NAMED_SETTINGS.items()
            for key, each in model.model_fields.items()
            if section_name == name
        }
        rows = (
            (
                f"`{key}`",
                f"`{field.default}`" if field.default and not field.is_required() else "none",
                field.description or "",
            )
            for key, field in (type(section).model_fields | nested).items()
        )
        page += f"\n## {name}\n\n" + _table(("Key", "Default", "Reason" if name == "thresholds" else "Meaning"), rows)
    return page


if __name__ == "__main__":
    for file_name, text in reference_pages().items():
        Path(sys.argv[1], file_name).write_text(text, encoding="utf-8")
