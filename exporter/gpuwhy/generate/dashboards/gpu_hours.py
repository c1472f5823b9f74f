"""Builds the queries and tables for GPU-hours and their cost over the dashboard's time range."""

from gpuwhy.generate.dashboards import causes
from gpuwhy.generate.dashboards.panels import Column, Table, selector
from gpuwhy.settings.config import Config

HOURS = "suffix: h"
LOST = "GPU-hours lost"


class GpuHours:
    def __init__(self, config: Config) -> None:
        self._hours_per_sample = f"{config.alerts.interval:g} / 3600"

    def each(self, record: str, *matchers: str) -> str:
        """Sums each recorded series' samples over the time range. A sample stands for one interval of the rules."""
        return f"sum_over_time({selector(record, *matchers)}[$__range])"

    def summed(self, samples: str, by: str) -> str:
        """Adds up a result of `each` by these labels, and converts it to hours."""
        return f"sum by ({by}) ({samples}) * {self._hours_per_sample}"

    def hours(self, record: str, by: str, *matchers: str) -> str:
        return self.summed(self.each(record, *matchers), by)


def hours(record: str, by: str, *matchers: str) -> str:
    """Adds up a recorded series whose samples are GPU-seconds."""
    return f"sum by ({by}) (sum_over_time({selector(record, *matchers)}[$__range])) / 3600"


def lost_columns(hours: str) -> tuple[Column, ...]:
    return (
        Column(title=LOST, query=hours, unit=HOURS, pixels=130),
        Column(title="Cost", query=f"{hours} * $price", unit="short", pixels=90),
    )


def fixes(title: str, description: str, hours: str, columns: tuple[Column, ...]) -> Table:
    """Returns a table of findings and their fixes. The query `hours` must be grouped by `finding`."""
    return Table(
        title=title,
        description=description,
        keys={"finding": causes.FINDING},
        details={"fix": causes.FIX},
        details_query=causes.with_fix(hours),
        columns=columns,
        highest_first=LOST,
        absent="None lost",
        width=24,
    )
