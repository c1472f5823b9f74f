"""The real probe, receiver and bookkeeper, on a clock that the test sets. The GPU is made up, and always busy."""

import os
from dataclasses import replace

from gpuwhy.history.bookkeeper import Bookkeeper
from gpuwhy.model.gpu import Gpu, GpuProduct, Gpus
from gpuwhy.probe import reporter
from gpuwhy.runtime.monitor import next_snapshot
from gpuwhy.settings.config import Config
from gpuwhy.sources.client.receiver import Receiver
from gpuwhy.sources.host_reader import HostReader, Roots
from gpuwhy.sources.isolation import ThreadIsolation
from tests.history.accounts import MIDNIGHT, accounts_in
from tests.support.stepped import window_of


class Pass:
    """As much of a loader's iterator as the probe reads."""

    def __init__(self, dataset):
        self._dataset = dataset


class Story:
    def __init__(self, cleanup, monkeypatch):
        name = f"@gpuwhy-test-{os.urandom(8).hex()}"
        monkeypatch.setenv("GPUWHY_RUN_SOCKET", name)
        for each in ("gpuwhy.client.monotonic", "gpuwhy.probe.reporter.monotonic", "time.monotonic"):
            monkeypatch.setattr(each, lambda: self.now)
        self.now, self._read_at, self._readings, self.snapshot = 0.0, 0, [], None
        self._receiver, self._bookkeeper, self.probe = Receiver(name), Bookkeeper("node1"), reporter.Probe()
        cleanup.callback(self._receiver.close)
        cleanup.callback(self.probe.close)
        self._read()

    def passes(self, seconds):
        self._receiver._drain()
        end = self.now + seconds
        while self._read_at + 2 <= end:
            self.now = self._read_at = self._read_at + 2
            self._read()
        self.now = end

    def _read(self):
        product = GpuProduct(model="made up", driver_version="", pci_bus_id="")
        busy = {"busy_seconds_total": self.now, "observed_seconds_total": {"busy": self.now}}
        gpu = Gpu(gpu=0, uuid="GPU-made-up", answered=True, product=product, processes=1, pids=(os.getpid(),), **busy)
        reports = self._receiver.read(HostReader(Roots(), ThreadIsolation()))
        self._readings = [*self._readings[-30:], (self.now, reports), (self.now, Gpus(gpus=(gpu,)))]
        self.snapshot = next_snapshot(self.snapshot, window_of(self._readings), Config())
        self._bookkeeper.follow(self.snapshot.facts, self.snapshot.tracked, MIDNIGHT + self.now)

    def steps(self, count, seconds=0.1, loader=None, optimizers=("adam",)):
        for _ in range(count):
            if loader:
                self.batches(loader, 1, 0)
            self.passes(seconds)
            for each in optimizers:
                self.probe.optimized(each)

    def batches(self, loader, count, seconds=0.1, with_gradients=True):
        for _ in range(count):
            self.probe.fetched(loader, self.now, 8, with_gradients)
            self.passes(seconds)

    def block(self, place, seconds):
        """A block without gradients."""
        self.probe.opened(self, place, False)
        self.passes(seconds)
        if self.probe.block:
            self.probe.closed()

    def write(self, place, seconds):
        started = self.now
        self.passes(seconds)
        self.probe.wrote(place, started)

    def pause(self, phase, seconds):
        with getattr(self.probe, phase)():
            self.passes(seconds)

    def account(self, end_reason="exited"):
        if end_reason == "exited":
            self.probe.close()
        self._read()
        self._bookkeeper.close()
        (account,) = accounts_in(self._bookkeeper).values()
        return replace(account, ended=account.last_seen, end_reason=end_reason)
