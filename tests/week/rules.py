"""Has a real Prometheus work out the shipped recording rules for past time, each after those that it reads."""

import contextlib
import json
import re
import subprocess

from gpuwhy.generate.alerts import charges, paces
from gpuwhy.generate.alerts.recording import records
from gpuwhy.model.recorded import HELD
from gpuwhy.settings.config import Config
from tests.support.prometheus import Prometheus
from tests.support.tools import tool

RULES = {name: query for group in records(Config()).values() for name, query in group.items()}
STEPS = dict.fromkeys(RULES, 60) | dict.fromkeys(paces.records(Config()), paces.interval(Config()))


def stages():
    def read_by(name):
        return set(re.findall(r"(\w+:\w+:\w+)\{", RULES[name])) - {name}

    left = {charges.BY_NODE, charges.BY_PARTY, HELD, paces.SLOWER_BY}
    while more := {it for each in left for it in read_by(each)} - left:
        left |= more
    while left:
        yield (ready := sorted(each for each in left if not read_by(each) & left))
        left -= set(ready)


def backfill(folder, lines):
    with (folder / "samples").open("w") as file:
        file.writelines(lines)
        file.write("# EOF\n")
    command = ("tsdb", "create-blocks-from", "--max-block-duration=2000h", "openmetrics", folder / "samples")
    subprocess.run([tool("promtool"), *command, folder / "tsdb"], check=True, capture_output=True)


@contextlib.contextmanager
def with_recorded_series(folder, lines, start, end):
    """Past samples have no marks where a series ends. So a sample counts for less than the minute to the next."""
    (folder / "prometheus.yml").write_text("{}")
    backfill(folder, lines)
    flags = ("--storage.tsdb.retention.time=1y", "--storage.tsdb.max-block-duration=2h")
    for names in stages():
        with Prometheus(folder / "prometheus.yml", *flags, "--query.lookback-delta=50s") as server:
            found = {
                it: server.api("query_range", query=RULES[it], start=start, end=end, step=STEPS[it]) for it in names
            }
        backfill(folder, (it for name, each in found.items() for it in _lines(name, each["result"])))
    with Prometheus(folder / "prometheus.yml", *flags) as server:
        server.query("1")
        yield server


def _lines(name, result):
    for series in result:
        labels = ",".join(f"{it}={json.dumps(text)}" for it, text in series["metric"].items() if it != "__name__")
        yield from (f"{name}{{{labels}}} {value} {at}\n" for at, value in series["values"])
