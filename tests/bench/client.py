"""What the client costs a training loop, with the real exporter receiving."""

import os
import statistics
import tempfile
import time
from pathlib import Path
from unittest import mock

from gpuwhy import client
from tests.support.processes import Exporter

TARGET_MICROSECONDS = 20
# Steps, the seconds between them, and the seconds between datagrams.
CASES = {
    "back to back": (100_000, 0, client.SEND_SECONDS),
    "1 ms steps": (5000, 0.001, client.SEND_SECONDS),
    "1 ms steps, each one sent": (5000, 0.001, 0),
    "50 ms steps": (200, 0.05, client.SEND_SECONDS),
    "300 ms steps, each one sent": (40, 0.3, client.SEND_SECONDS),
}


class NoReporter:
    """Shows what the same loop costs by itself, which after a pause is mostly cold caches."""

    def wrap(self, loader):
        return loader

    def step(self, tokens, samples):
        pass


def mean_microseconds(reporter, steps, pause):
    """Of a batch from a wrapped loader, and step()."""
    costs, batches = [], iter(reporter.wrap(range(steps)))
    for _ in range(steps):
        until = time.perf_counter() + pause
        while time.perf_counter() < until:
            pass
        started = time.perf_counter()
        next(batches)
        reporter.step(tokens=4096, samples=8)
        costs.append((time.perf_counter() - started) * 1e6)
    return statistics.fmean(costs[1:])


def main():
    name = f"@gpuwhy-bench-{os.getpid()}"
    with tempfile.TemporaryDirectory() as folder, Exporter(Path(folder, "log"), f"--client.socket={name}") as exporter:
        for case, (steps, pause, send_seconds) in CASES.items():
            with mock.patch.object(client, "SEND_SECONDS", send_seconds), client.Reporter(name, 1e9) as reporter:
                cost = mean_microseconds(reporter, steps, pause)
            empty = mean_microseconds(NoReporter(), steps, pause)
            mark = f"over the target of {TARGET_MICROSECONDS} us" * (cost >= TARGET_MICROSECONDS)
            print(f"{case:<30}{cost:7.1f} us   empty calls {empty:5.1f} us   {mark}")
        assert exporter.scrape().select("training_steps_total"), "no report arrived"


if __name__ == "__main__":
    main()
