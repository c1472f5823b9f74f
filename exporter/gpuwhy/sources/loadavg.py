"""Reads the load averages from /proc/loadavg: https://man7.org/linux/man-pages/man5/proc_loadavg.5.html"""

import re
from dataclasses import dataclass
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Gauge, Record
from gpuwhy.sources.host_reader import HostReader, read_text
from gpuwhy.sources.parsing import Parsed

_AVERAGES = re.compile(r"(\d{1,9}\.\d+) (\d{1,9}\.\d+) (\d{1,9}\.\d+) ", re.ASCII)


@dataclass(frozen=True, kw_only=True)
class LoadAverage(Record):
    load_average: Annotated[Breakdown, Gauge("Load average over `1m`, `5m` and `15m`.", by="period")]


def read(reader: HostReader) -> LoadAverage:
    path = f"{reader.roots.procfs}/loadavg"
    return reader.accept(path, parse(read_text(path)))


def parse(text: str) -> Parsed[LoadAverage]:
    match = _AVERAGES.match(text)
    if not match:
        return Parsed(None)
    averages = dict(zip(("1m", "5m", "15m"), map(float, match.groups()), strict=True))
    return Parsed(LoadAverage(load_average=averages))
