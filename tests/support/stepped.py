"""Runs the real sources and signals on a tree of files, on a clock that the test sets."""

from prometheus_client import CollectorRegistry, generate_latest

from gpuwhy.config import Config
from gpuwhy.model.window import History, Sample, SourceState, Window
from gpuwhy.sampling.counters import SteadyCounters
from gpuwhy.sampling.isolation import ThreadIsolation
from gpuwhy.sampling.sampler import all_sources
from gpuwhy.signals.report import evaluate
from gpuwhy.sources.probe import Probe, Roots
from gpuwhy.web.exposition import families
from tests.support.processes import Scrape

HOST_SOURCES = {source.name: source for source in all_sources(Config(), 30) if source.name not in ("nvml", "jobs")}


def probe_of(root):
    return Probe(Roots(f"{root}/proc", f"{root}/sys", f"{root}/rootfs"), ThreadIsolation())


def window_of(readings):
    """From (time, reading) pairs of any sources."""
    samples = {}
    for at, reading in readings:
        samples.setdefault(type(reading), []).append(Sample(at, reading))
    histories = {
        kind: History(name=kind.__name__, state=SourceState.OK, samples=tuple(each)) for kind, each in samples.items()
    }
    return Window(max(at for at, _ in readings), 30, histories)


def scrape_of(readings, config=None):
    class Collector:
        def collect(self):
            return families(evaluate(window_of(readings), config or Config()))

    registry = CollectorRegistry()
    registry.register(Collector())
    return Scrape(generate_latest(registry).decode())


class SteppedHost:
    def __init__(self, root, *source_names):
        self.probe = probe_of(root)
        self._sources = [HOST_SOURCES[name] for name in source_names or HOST_SOURCES]
        self._steady = SteadyCounters()
        self._readings = []

    def read_at(self, at):
        self._readings += [(at, self._steady(source.read(self.probe), at)) for source in self._sources]
        return scrape_of(self._readings)
