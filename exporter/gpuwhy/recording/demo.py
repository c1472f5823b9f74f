"""The recording behind `serve --demo`, played round and round. `make demo` records it."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from gpuwhy.model.window import Poll
from gpuwhy.recording.reader import Recording
from gpuwhy.sampling.counters import SteadyCounters

FILE = Path(__file__).with_name("demo.gpuwhy")
# Their totals belong to a process, and cannot be carried from one lap into the next.
OF_PROCESSES = ("jobs", "client")


def laps(recording: Recording) -> Iterator[Poll]:
    """Time and counters run on."""
    steady = {name: SteadyCounters() for name in recording.header.intervals}
    start = 0.0
    for lap in itertools.count():
        end, seen = start, set()
        for poll in recording.polls():
            at = start + poll.at
            end = max(end, at)
            starts_again = lap > 0 and poll.source in OF_PROCESSES and poll.source not in seen
            seen.add(poll.source)
            reading = poll.reading and steady[poll.source](poll.reading, at)
            yield replace(poll, at=at, reading=reading, starts_again=starts_again)
        start = end + 1
