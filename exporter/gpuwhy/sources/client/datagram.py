"""Parses and checks one datagram from a training job. gpuwhy/client.py defines the format."""

import re
from dataclasses import replace
from itertools import accumulate

from gpuwhy import client
from gpuwhy.model.metric import Distribution
from gpuwhy.model.phase import Phase
from gpuwhy.model.training import JobReport, Pauses, PhaseClock, Progress

MAX_BYTES = 4096
# These bounds are far beyond any job's figures, and within what a recording can hold.
_LARGEST = 1e30
_LONGEST_SECONDS = 1e9
_SETTING = re.compile(rb"^([a-z_]{1,32})=([\w.+-]{1,32})$", re.MULTILINE)
_MOST_SETTINGS = 32
_PAUSES = {client.EVALUATING: Phase.EVALUATING, client.CHECKPOINTING: Phase.SAVING}


def parse(datagram: bytes, pid: int) -> JobReport | None:
    """Returns the report that process `pid` sent, or None if the datagram is malformed or has an impossible value."""
    if not datagram.startswith(client.MAGIC) or not client.HEAD.size + client.TOTALS.size <= len(datagram) <= MAX_BYTES:
        return None
    _, number, launch, gpu, precision, peak = client.HEAD.unpack_from(datagram)
    state, elapsed, steps, samples, tokens, flops, *rest = client.TOTALS.unpack_from(datagram, client.HEAD.size)
    phases, buckets = rest[: len(client.PHASES)], rest[len(client.PHASES) :]
    precision = precision.rstrip(b"\0").decode(errors="replace")
    if not (
        precision in client.PRECISIONS
        and all(0 <= each < _LARGEST for each in (peak, samples, tokens, flops))
        and all(each == -1 or 0 <= each < _LONGEST_SECONDS for each in phases)
        and 0 <= elapsed < _LONGEST_SECONDS
        and sum(buckets) <= steps < 2**53
    ):
        return None
    report = JobReport(
        pid=pid,
        number=number,
        launch=launch,
        wanted_gpu=gpu.rstrip(b"\0").decode(errors="replace"),
        precision=precision,
        peak_flops=peak if peak >= 1 else None,
        is_checkpointing=state == client.CHECKPOINTING,
        is_closed=state == client.CLOSED,
        progress=Progress(
            elapsed=round(elapsed, 6),
            steps=steps,
            samples=samples,
            tokens=tokens,
            flops=flops,
            phase_seconds={name: each for name, each in zip(client.PHASES, phases, strict=True) if each >= 0},
        ),
        step_times=Distribution(
            buckets=tuple(zip(client.STEP_BUCKETS[:-1], accumulate(buckets), strict=False)),
            count=sum(buckets),
            total=elapsed,
        ),
    )
    more = datagram[client.HEAD.size + client.TOTALS.size :]
    return _with_the_clock(report, state, more) if len(more) >= client.CLOCK.size else report


def _with_the_clock(report: JobReport, state: int, data: bytes) -> JobReport | None:
    """Adds the datagram's optional tail to a report: the phase clock and settings. An impossible value gives None."""
    # `pauses` has four figures for evaluating and four for saving, each with the seconds first.
    is_probe, training, collecting, ongoing, *pauses = client.CLOCK.unpack_from(data)
    # `collecting` is -1 if it is not measured.
    if not all(0 <= each < _LONGEST_SECONDS for each in (training, collecting + 1, ongoing, *pauses[::4])):
        return None
    if not all(0 <= each < _LARGEST for each in pauses):
        return None
    evaluating, saving = (
        Pauses(seconds=seconds, squares=squares, count=count, after_step=step)
        for seconds, squares, count, step in (pauses[:4], pauses[4:])
    )
    under_way = {_PAUSES[state].value: ongoing} if state in _PAUSES and report.progress.steps else {}
    phases = report.progress.phase_seconds | ({"collector": collecting} if collecting >= 0 else {})
    settings = _SETTING.findall(data[client.CLOCK.size :])[:_MOST_SETTINGS]
    return replace(
        report,
        progress=replace(report.progress, phase_seconds=phases),
        is_probe=is_probe,
        clock=PhaseClock(training=training, evaluating=evaluating, saving=saving, ongoing=under_way),
        settings={name.decode(): value.decode() for name, value in settings},
    )
