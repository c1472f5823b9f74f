"""Runs the real sources and signals on a tree of files, on a clock that the test sets."""

import time

from gpuwhy.model.window import History, Sample, SourceState, Window
from gpuwhy.runtime.collectors import COLLECTORS
from gpuwhy.runtime.sources import all_sources
from gpuwhy.sampling.counters import SteadyCounters
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.node import node_signals
from gpuwhy.sources.host_reader import HostReader, Roots
from gpuwhy.sources.isolation import ThreadIsolation
from gpuwhy.web.exposition import Exposition, Format
from tests.support.processes import Scrape

# These ask a driver, a socket or live processes.
LIVE_SOURCES = ("nvml", "kubelet", "client", "inference", "dcgm", "jobs", "stacks", "ethtool", "probes")
_NEED_MADE_UP_HARDWARE = ("nfs", "lustre", "ceph", "nvme", "kmsg", "amdgpu", "slurm", "jobmap", "workloads")
# HostTree feeds all the others, and so any new source.
HOST_SOURCES = tuple(name for name in COLLECTORS if name not in (*LIVE_SOURCES, *_NEED_MADE_UP_HARDWARE))


def source(name, **config):
    """A new one, since some remember what they have seen."""
    return next(each for each in all_sources(lambda: Config(**config), 30) if each.name == name)


def reader_of(root):
    return HostReader(Roots(f"{root}/proc", f"{root}/sys", f"{root}/rootfs"), ThreadIsolation())


def window_of(readings, seconds=30):
    """From (time, reading) pairs of any sources."""
    samples = {}
    for at, reading in readings:
        samples.setdefault(type(reading), []).append(Sample(at, reading))
    histories = {
        kind: History(name=kind.__name__, state=SourceState.OK, samples=tuple(each)) for kind, each in samples.items()
    }
    return Window(max((at for at, _ in readings), default=0), seconds, histories)


def scrape_of(readings, config=None):
    return Scrape(
        Exposition().encode([node_signals(Facts(window_of(readings), config or Config()))], Format()).decode()
    )


class SteppedHost:
    def __init__(self, root, *source_names, **config):
        self.reader = reader_of(root)
        self._config = Config(**config)
        sources = all_sources(lambda: self._config, 30, lambda: window_of(self.readings))
        self._sources = [each for each in sources if each.name in (source_names or HOST_SOURCES)]
        self._steady = SteadyCounters()
        self.readings = []

    def sample_at(self, at):
        for each in self._sources:
            self.readings.append((at, self._steady(each.read(self.reader), at)))

    def read_at(self, at):
        self.sample_at(at)
        return scrape_of(self.readings, self._config)

    def read(self, times=1, pause=0):
        """On the real clock. GPM needs a pause of over 0.1 s."""
        for _ in range(times):
            time.sleep(pause)
            scrape = self.read_at(time.monotonic())
        return scrape

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sources:
            each.close()
