"""What a state that the guest watched leads to: each GPU's verdict, and the shipped alerts.

An alert needs a quarter of an hour or more. So promtool is given the three real scrapes in a loop, with each counter
going on at the rate that it had between them.
"""

import json
import math
import re

from tests.kernel.exporter import scraped
from tests.rules.promtool import SHIPPED, inputs, try_promtool

MINUTES = 45
# These follow the stand-in's made-up figures, the guest's two emulated cores, or the time of day.
NOT_JUDGED = {
    *("GpuUnderutilized", "GpuOverloaded", "GpuMfuLow", "GpuDailyDigest"),
    *("GpuHostCpuBound", "GpuHostIowaitHigh", "GpuHostMtuSmall"),
}
# The disk of `slow_files` takes about as long as the limit for flash.
SLOW_FILES = {"GpuHostStorageSlow"}


def verdicts(folder, name):
    return json.loads((folder / f"{name}.json").read_text())["gpus"]


def outcome(folder, name, either_way=frozenset()):
    """Each GPU's `cause` or `cause/pattern`, and the names of the alerts that fire."""
    gpus = verdicts(folder, name)
    return ["/".join(filter(None, (each["cause"], each["pattern"]))) for each in gpus], alerts(
        folder, name
    ) - either_way


def alerts(folder, name):
    # promtool prints a result only where it is not the expected one, so `up` makes sure that there is one.
    query = {"expr": 'group by (alertname) (ALERTS{alertstate="firing"}) or up', "eval_time": f"{MINUTES}m"}
    test = {"interval": "1m", "input_series": inputs(_prolonged(folder, name)), "promql_expr_test": [query]}
    result = try_promtool(folder, SHIPPED, [test])
    (got,) = re.findall(r"got: (.*up.*)", result.stdout + result.stderr)
    return set(re.findall(r'alertname="(\w+)"', got)) - NOT_JUDGED


def _prolonged(folder, name):
    names = (f"{name}.first", f"{name}.second", name)
    first, _, last = scrapes = [_series(scraped(folder, each)) for each in names]
    start, _, end = (float((folder / f"{each}.time").read_text()) for each in names)
    values = {"up{}": 1}
    for series, value in last.items():
        if series.partition("{")[0].endswith("_total"):
            values[series] = f"{value:f}+{max(value - first.get(series, 0), 0) * 60 / (end - start):f}x{MINUTES}"
        else:
            values[series] = "".join(f"{each[series]!r} " if series in each else "_ " for each in scrapes) * MINUTES
    return {series: each.strip() if isinstance(each, str) else each for series, each in values.items()}


def _series(scrape):
    def key(sample):
        labels = ",".join(f"{name}={json.dumps(value)}" for name, value in sample.labels.items() if value)
        return f"{sample.name.removeprefix('gpuwhy_')}{{{labels}}}"

    return {key(it): it.value for it in scrape.samples if it.name.startswith("gpuwhy_") and math.isfinite(it.value)}
