"""One recording, cut into slices whose spread shows the run's own variation."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from gpuwhy.config import Config
from gpuwhy.diagnosis.tracker import Tracked, advance
from gpuwhy.diagnosis.verdicts import job_verdict, verdicts
from gpuwhy.model.metric import known
from gpuwhy.model.verdict import Cause, Finding
from gpuwhy.model.window import Window
from gpuwhy.recording.playback import Playback
from gpuwhy.recording.reader import Recording
from gpuwhy.signals.gpu_series import gpu_series
from gpuwhy.signals.report import evaluate
from gpuwhy.tuning.compare.setup import hardware_of, settings_of

_SLICES, _SHORTEST_SLICE = 10, 5
# Until then a recording has no verdicts.
_WARM_UP = 4


@dataclass(frozen=True, kw_only=True)
class Summary:
    note: str
    seconds: float
    slices: dict[str, list[float]]
    """By measure."""
    lost: dict[Cause, float]
    """As a share of the time of the GPUs in use."""
    bottleneck: Finding | None
    hardware: dict[str, str]
    settings: dict[str, str]


def summarize(recording: Recording, config: Config) -> Summary:
    whole = Playback(recording, 600).window_at(math.inf)
    length = max(whole.now / (_SLICES + 0.5), _SHORTEST_SLICE)
    playback, slices = Playback(recording, length), dict[str, list[float]]()
    # They end with the recording, so that what is left over is its start, when sources were still opening.
    for number in reversed(range(int(whole.now / length))):
        for name, value in _measures(playback.window_at(whole.now - number * length), config).items():
            slices.setdefault(name, []).append(value)
    lost, bottleneck = _losses(recording, config)
    pids = recording.header.pids
    return Summary(
        note=recording.header.note,
        seconds=whole.now,
        slices=slices,
        lost=lost,
        bottleneck=job_verdict(whole, config, pids[0])[1] if pids and not gpu_series(whole) else bottleneck,
        hardware=hardware_of(whole),
        settings=settings_of(whole, config, pids),
    )


def _measures(window: Window, config: Config) -> dict[str, float]:
    def total(values: Iterable[float | None]) -> float | None:
        numbers = [value for value in values if value is not None]
        return sum(numbers) if numbers else None

    report = evaluate(window, config)
    in_use = {series.latest.uuid for series in gpu_series(window) if series.latest.processes != 0}
    gpus = [gpu for gpu in report.gpus if gpu.uuid in in_use]
    busy = [gpu.utilization_ratio for gpu in gpus if gpu.utilization_ratio is not None]
    methods = {method for gpu in gpus for method in gpu.mfu_ratio}
    return known(
        tokens_per_second=total(job.tokens_per_second for job in report.training),
        samples_per_second=total(job.samples_per_second for job in report.training),
        steps_per_second=total(job.steps_per_second for job in report.training),
        generated_tokens_per_second=total(each.tokens_per_second.get("generated") for each in report.servers),
        requests_per_second=total(each.requests_per_second for each in report.servers),
        busy_ratio=fmean(busy) if busy else None,
        # Each method apart, since an estimate cannot be set against a count.
        **{
            f"mfu_ratio_{each}": fmean(gpu.mfu_ratio[each] for gpu in gpus if each in gpu.mfu_ratio) for each in methods
        },
    )


def _losses(recording: Recording, config: Config) -> tuple[dict[Cause, float], Finding | None]:
    tracked: tuple[Tracked, ...] = ()
    findings: dict[Cause, Finding] = {}
    first_observed: dict[str, float] = {}
    in_use: set[str] = set()
    playback = Playback(recording, 30)
    playback.window_at(_WARM_UP)
    for window in playback.windows(2):
        tracked = advance(tracked, verdicts(window, config), window)
        findings |= {each.verdict.finding.cause: each.verdict.finding for each in tracked}
        first_observed = {each.verdict.uuid: each.counters[1] for each in tracked if each.counters} | first_observed
        in_use |= {series.latest.uuid for series in gpu_series(window) if series.latest.processes != 0}
    used = [each for each in tracked if each.verdict.uuid in in_use]
    observed = sum(each.counters[1] - first_observed[each.verdict.uuid] for each in used if each.counters)
    seconds: Counter[Cause] = Counter()
    for each in used:
        seconds.update(each.lost_seconds)
    lost = {cause: value / observed for cause, value in seconds.most_common() if observed and value / observed >= 0.005}
    mendable = [cause for cause, share in lost.items() if cause.subsystem != "none" and share >= 0.02]
    return lost, findings[mendable[0]] if mendable else used[0].verdict.finding if used else None
