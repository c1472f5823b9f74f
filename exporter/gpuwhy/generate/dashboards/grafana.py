"""Renders dashboards through the Grafana SDK, and mends its defaults once."""

import json
import warnings
from collections.abc import Mapping
from string import ascii_uppercase
from typing import Any

from gpuwhy.generate.dashboards import panels

with warnings.catch_warnings():
    # It points to the v2 model, which Grafana 11 cannot read.
    warnings.simplefilter("ignore", DeprecationWarning)
    from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries
    from grafana_foundation_sdk.cog.encoder import JSONEncoder
    from grafana_foundation_sdk.models import common as style
    from grafana_foundation_sdk.models import dashboard as model
    from grafana_foundation_sdk.models.prometheus import PromQueryFormat

_DATASOURCE = style.DataSourceRef(type_val="prometheus", uid="${datasource}")
_GRID_WIDTH = 24


def render(board: panels.Dashboard) -> str:
    builder = (
        dashboard.Dashboard(board.title)
        .uid(board.uid)
        .description(board.description)
        .tags(["gpuwhy"])
        .readonly()
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .time("now-1h", "now")
        .refresh("30s")
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_all_selected(_variable("job", "label_values(gpuwhy_build_info, job)")))
        # One node at a time: legends name GPUs and devices, not hosts.
        .with_variable(_variable("instance", 'label_values(gpuwhy_build_info{job=~"$job"}, instance)'))
    )
    for row in board.rows:
        if sum(panel.width for panel in row.panels) % _GRID_WIDTH:
            raise ValueError(f"the panels of {row.title} do not fill their lines")
        builder.with_row(dashboard.Row(row.title))
        for panel in row.panels:
            builder.with_panel(_panel(panel))
    document = json.loads(JSONEncoder().encode(builder.build()))
    for number, each in enumerate(document["panels"], 1):
        each["id"] = number
    return json.dumps(document, indent=2) + "\n"


def _variable(name: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(name.title())
        .datasource(_DATASOURCE)
        .query(query)
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.ALPHABETICAL_ASC)
    )


def _all_selected(variable: dashboard.QueryVariable) -> dashboard.QueryVariable:
    everything = model.VariableOption(text="All", value="$__all")
    return variable.multi(True).include_all(True).all_value(".+").current(everything)


def _panel(panel: panels.Panel | panels.Table) -> Any:
    builder: Any
    if isinstance(panel, panels.Table):
        builder = _table(panel)
    else:
        builder = _chart(panel) if isinstance(panel, panels.Chart) else _stat()
        builder.unit(panel.unit).thresholds(_thresholds(panel.steps))
        for ref_id, (legend, query) in zip(ascii_uppercase, panel.queries.items(), strict=False):
            target = _target(ref_id, query).legend_format(legend)
            # A stat on a range would keep showing a dead host's last value.
            builder.with_target(target.range() if isinstance(panel, panels.Chart) else target.instant())
    return (
        builder.title(panel.title)
        .description(panel.description)
        .datasource(_DATASOURCE)
        .span(panel.width)
        .no_value(panel.absent)
    )


def _target(ref_id: str, query: str) -> prometheus.Dataquery:
    return prometheus.Dataquery().ref_id(ref_id).datasource(_DATASOURCE).expr(query)


def _thresholds(steps: panels.Steps) -> dashboard.ThresholdsConfig:
    above = [model.Threshold(value=value, color=colour) for value, colour in sorted(steps.above)]
    base = model.Threshold(value=None, color=steps.base)
    return dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps([base, *above])


def _stat() -> stat.Panel:
    return (
        stat.Panel()
        .height(4)
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    )


def _chart(chart: panels.Chart) -> timeseries.Panel:
    modes = style.GraphThresholdsStyleMode
    drawn = modes.OFF if not chart.steps.above else modes.AREA if chart.band else modes.DASHED
    builder = (
        timeseries.Panel()
        .height(8)
        .min(0)
        .show_points(style.VisibilityMode.NEVER)
        .thresholds_style(common.GraphThresholdsStyleConfig().mode(drawn))
        .legend(
            common.VizLegendOptions()
            .show_legend(True)
            .display_mode(style.LegendDisplayMode.LIST)
            .placement(style.LegendPlacement.BOTTOM)
        )
        .tooltip(common.VizTooltipOptions().mode(style.TooltipDisplayMode.MULTI).sort(style.SortOrder.DESCENDING))
    )
    if chart.top is not None:
        builder.max(chart.top)
    elif chart.steps.above:  # keeps the lines in sight while the values are far below them
        highest = max(value for value, _ in chart.steps.above)
        builder.axis_soft_max(round(1.2 * highest, 6) or 1)
    return builder


def _table(grid: panels.Table) -> table.Panel:
    """Instant queries cut down to the same labels, then merged: a join on one field would multiply the rows."""
    builder = table.Panel().height(grid.height).unit("none").min_width(70).thresholds(_thresholds(panels.Steps()))
    keys = ", ".join(grid.keys)
    titles = grid.keys | grid.details
    for ref_id, column in zip(ascii_uppercase, grid.columns, strict=False):
        builder.with_target(
            _target(ref_id, f"max by ({keys}) ({column.query})").instant().format(PromQueryFormat.TABLE)
        )
        builder.override_by_name(column.title, _column_style(column))
        titles[f"Value #{ref_id}"] = column.title
    if grid.details:
        query = f"max by ({keys}, {', '.join(grid.details)}) ({grid.details_query})"
        builder.with_target(_target("Z", query).instant().format(PromQueryFormat.TABLE))
    for label, title in (grid.keys | grid.details).items():
        sizing = {"noValue": "n/a", "custom.width": grid.widths[label]}
        builder.override_by_name(title, _properties(sizing))
    layout = {
        "excludeByName": {"Time": True, "Value #Z": True},
        "indexByName": {name: position for position, name in enumerate(titles)},
        "renameByName": titles,
    }
    builder.with_transformation(model.DataTransformerConfig(id_val="merge", options={}))
    return builder.with_transformation(model.DataTransformerConfig(id_val="organize", options=layout))


def _column_style(column: panels.Column) -> list[model.DynamicConfigValue]:
    properties: dict[str, object] = {"unit": column.unit}
    if column.steps:
        properties |= {
            "thresholds": _thresholds(column.steps).build(),
            "custom.cellOptions": {"type": "color-text"},
        }
    # Without a colour of its own, a missing value would take that of the lowest step.
    missing = {"type": "special", "options": {"match": "null", "result": {"text": "n/a", "color": panels.NEUTRAL}}}
    words = {f"{value:g}": {"text": word} for value, word in column.words.items()}
    properties["mappings"] = [missing, *([{"type": "value", "options": words}] if words else [])]
    return _properties(properties)


def _properties(values: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(id_val=name, value=value) for name, value in values.items()]
