"""Plays the recording behind `serve --demo` in an endless loop. `make demo` builds that recording."""

import itertools
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from pathlib import Path
from typing import Any

from gpuwhy.history.documents import parse_answer
from gpuwhy.model.account import Account
from gpuwhy.model.window import Poll
from gpuwhy.recording.reader import Recording

FILE = Path(__file__).with_name("demo.gpuwhy")
ENDED_JOBS = FILE.with_suffix(".json")
LAP_SECONDS = 10
# These fields hold counters too, although their names do not end in `_total`.
_COUNTERS = ("age_seconds", "per_core", "cgroup", "network", "progress", "earlier", "step_times")


def laps(recording: Recording) -> Iterator[Poll]:
    """Yields the recording's polls again and again. From lap to lap, time runs on and counters keep their mean rate."""
    polls = list(recording.polls())
    last = {poll.source: poll for poll in polls if poll.reading}
    first = {poll.source: poll for poll in reversed(polls) if poll.reading}
    for lap in itertools.count():
        for poll in polls:
            reading = poll.reading
            if reading and (seconds := last[poll.source].at - first[poll.source].at):
                ends = (first[poll.source].reading, last[poll.source].reading)
                reading = _extrapolated(reading, *ends, times=lap * LAP_SECONDS / seconds)
            yield replace(poll, at=poll.at + lap * LAP_SECONDS, reading=reading)


def ended_jobs(now: float) -> list[Account]:
    """Returns the demo's finished jobs, with their times moved to lie before `now`.

    Their file has them as if the demo began at the Unix time 86,400.
    """
    jobs, shift = parse_answer(ENDED_JOBS.read_bytes()).jobs, now - 86_400
    for job in jobs:
        job.started, job.last_seen = job.started + shift, job.last_seen + shift
        job.ended = job.last_seen
        job.timeline = [replace(each, start=each.start + shift) for each in job.timeline]
        if job.verdict and job.verdict.since:
            job.verdict = replace(job.verdict, since=job.verdict.since + shift)
    return jobs


def _extrapolated(value: Any, first: Any, last: Any, times: float, counts: bool = False) -> Any:
    """Returns `value` with each counter in it raised by `times` its gain from `first` to `last`.

    `counts` says that the value lies within a counter field, so that every number in it is a counter.
    """
    if not type(value) is type(first) is type(last):
        return value
    if is_dataclass(value) and not isinstance(value, type):
        return replace(value, **_extrapolated(vars(value), vars(first), vars(last), times, counts))
    if isinstance(value, dict):
        return {
            key: _extrapolated(each, first.get(key), last.get(key), times, counts or _is_a_counter(key))
            for key, each in value.items()
        }
    if isinstance(value, tuple) and len(value) == len(first) == len(last):
        return tuple(_extrapolated(*each, times, counts) for each in zip(value, first, last, strict=True))
    if counts and type(value) in (int, float):
        return type(value)(value + times * (last - first))
    return value


def _is_a_counter(name: object) -> bool:
    return str(name).endswith("_total") or name in _COUNTERS
