"""Turns a report into what a scrape receives."""

import gzip
import math
from collections.abc import Iterable
from itertools import chain

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder, gzip_accepted
from prometheus_client.metrics_core import Metric

from gpuwhy.model.metric import Gauge, Record, values_of
from gpuwhy.text import printable


class Exposition:
    """Encodes one report, once for each format that is asked for."""

    def __init__(self, *records: Record) -> None:
        self._families = [*families(*records), *ProcessCollector(registry=None).collect()]
        self._bodies: dict[tuple[str, bool], bytes] = {}
        self._registry = CollectorRegistry()
        self._registry.register(self)

    def collect(self) -> Iterable[Metric]:
        return self._families

    def encode(self, accept: str, accept_encoding: str) -> tuple[bytes, dict[str, str]]:
        encoder, content_type = choose_encoder(accept)
        compress = gzip_accepted(accept_encoding)
        if (content_type, compress) not in self._bodies:
            body = encoder(self._registry)
            # Level 1 takes a third of level 6's time, for a sixth more bytes.
            self._bodies[content_type, compress] = gzip.compress(body, 1) if compress else body
        headers = {"Content-Type": content_type, "Vary": "Accept, Accept-Encoding"}
        return self._bodies[content_type, compress], headers | ({"Content-Encoding": "gzip"} if compress else {})


def families(*records: Record) -> list[Metric]:
    found: dict[str, Metric] = {}
    seen = set()
    for metric, raw_labels, value in chain.from_iterable(map(values_of, records)):
        labels = {name: printable(text) for name, text in raw_labels.items()}
        series = (metric.name, *labels.values())
        # One repeated series would make Prometheus refuse the whole scrape.
        if series in seen or not math.isfinite(value):
            continue
        seen.add(series)
        kind = type(metric.kind).__name__.lower()
        family = metric.name if isinstance(metric.kind, Gauge) else metric.name.rpartition("_")[0]
        if family not in found:
            found[family] = Metric(family, metric.kind.help, kind)
        found[family].add_sample(metric.name, labels, float(value))
    return [found[name] for name in sorted(found)]
