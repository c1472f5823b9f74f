"""How busy the cores were at the times when a stage's threads needed them."""

import re
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean

from gpuwhy.model.cpu import CpuTimes
from gpuwhy.model.window import Window
from gpuwhy.signals.host import core_shares
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.pipeline import Stage
from gpuwhy.signals.series import Series


@dataclass(frozen=True)
class Cores:
    allowed: dict[int, float]
    """The busy share of each core that the stage may use."""
    others: dict[int, float]
    used: float
    """Cores that the whole job got."""


def cores_of(window: Window, job: JobProfile, stage: Stage) -> Cores:
    """A mean over the whole window would show free cores that were free only while nobody wanted them."""
    tids = {thread.tid for thread in stage.threads}
    wanted = [
        (sample, sum(each.running + (each.queued or 0) for each in sample.value.threads if each.tid in tids))
        for sample in job.readings.samples
    ]
    most = max(seconds / sample.value.seconds for sample, seconds in wanted)
    in_need = [sample for sample, seconds in wanted if seconds / sample.value.seconds >= 0.7 * most] or [wanted[-1][0]]
    used = fmean(sum(each.running for each in sample.value.threads) / sample.value.seconds for sample in in_need)

    pairs = list(pairwise(window.samples(CpuTimes)))
    middles = [sample.at - sample.value.seconds / 2 for sample in in_need]
    during = [pair for pair in pairs if any(pair[0].at <= middle < pair[1].at for middle in middles)] or pairs[-1:]
    shares = [core_shares(Series(pair)) for pair in during]
    busy = {core: fmean(each[core] for each in shares if core in each) for core in (shares[-1] if shares else ())}

    ranges = _allowed_ranges(stage)
    allowed = {core for core in busy if not ranges or any(low <= core <= high for low, high in ranges)}
    return Cores({core: busy[core] for core in allowed}, {core: busy[core] for core in busy.keys() - allowed}, used)


def _allowed_ranges(stage: Stage) -> set[tuple[int, int]]:
    lists = (
        next((each.allowed_cpus for each in reversed(thread.intervals) if each.allowed_cpus), "")
        for thread in stage.threads
    )
    found = (pair for text in lists for pair in re.findall(r"(\d{1,6})(?:-(\d{1,6}))?", text))
    return {(int(low), int(high or low)) for low, high in found}
