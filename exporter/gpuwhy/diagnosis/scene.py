"""What the functions for the causes get to look at, and the words that they share."""

from collections.abc import Callable
from dataclasses import dataclass

from gpuwhy.model.job import Cgroup
from gpuwhy.model.verdict import Finding
from gpuwhy.model.window import Window
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.pipeline import Stage
from gpuwhy.thresholds import Thresholds

PROFILE_COMMAND = "`nsys profile --trace=cuda,osrt python ...` or torch.profiler"


@dataclass(frozen=True, kw_only=True)
class Scene:
    window: Window
    limits: Thresholds
    job: JobProfile
    stage: Stage
    """The threads that hold the GPU up."""

    @property
    def cgroup(self) -> Cgroup:
        return self.job.readings.latest.cgroup or Cgroup()

    def cgroup_rate(self, counter: Callable[[Cgroup], float | None]) -> float | None:
        return self.job.readings.rate(lambda job: counter(job.cgroup) if job.cgroup else None)

    def spends(self, doing: str, share: float) -> str:
        who = "the main thread is" if self.stage.is_main else "workers are"
        return f"{who} {doing} {percent(share)} of the time"


@dataclass(frozen=True)
class Suspect:
    share: float
    """Of the stage's time."""
    finding: Finding


def percent(ratio: float) -> str:
    return f"{ratio:.1%}" if 0 < ratio < 0.01 else f"{ratio:.0%}"


def size(count: float) -> str:
    for unit, length in (("GiB", 2**30), ("MiB", 2**20), ("KiB", 2**10)):
        if count >= length:
            return f"{count / length:.{1 if count < 10 * length else 0}f} {unit}"
    return f"{count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
