"""What the functions for the causes get to look at, and the words that they share."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from gpuwhy.model.job import Cgroup, Job
from gpuwhy.model.verdict import Finding
from gpuwhy.model.window import Window
from gpuwhy.signals.job import JobProfile
from gpuwhy.signals.pipeline import Stage
from gpuwhy.signals.series import Series
from gpuwhy.text import percent
from gpuwhy.thresholds import Thresholds

PROFILE_COMMAND = "`nsys profile --trace=cuda,osrt python ...` or torch.profiler"
_JUST_RAISED_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Scene:
    window: Window
    limits: Thresholds
    job: JobProfile
    stage: Stage
    """The threads that hold the GPU up."""

    @property
    def cgroup(self) -> Cgroup:
        return self._under_the_old_limits.latest.cgroup or Cgroup()

    def cgroup_rate(self, counter: Callable[[Cgroup], float | None]) -> float | None:
        return self._under_the_old_limits.rate(lambda job: counter(job.cgroup) if job.cgroup else None)

    @cached_property
    def _under_the_old_limits(self) -> Series[Job]:
        """Just after a limit is raised, the waits in the window are still those that the old one caused."""
        samples = self.job.readings.samples
        limits = [_limits(sample.value.cgroup or Cgroup()) for sample in samples]
        for count in reversed(range(2, len(samples))):
            if samples[-1].at - samples[count].at > _JUST_RAISED_SECONDS:
                break
            if any(limits[count].get(name, math.inf) > old for name, old in limits[count - 1].items()):
                return Series(samples[:count])
        return self.job.readings

    def spends(self, doing: str, share: float) -> str:
        who = "the main thread is" if self.stage.is_main else "workers are"
        return f"{who} {doing} {percent(share)} of the time"


@dataclass(frozen=True)
class Suspect:
    share: float
    """Of the stage's time."""
    finding: Finding


def _limits(cgroup: Cgroup) -> dict[object, float]:
    limits: dict[object, float] = {
        (each.device, each.operation, each.unit): each.per_second for each in cgroup.io_limits
    }
    if cgroup.quota:
        limits["cores"] = cgroup.quota.cores
    if cgroup.memory:
        limits["memory"] = cgroup.memory.bytes
    return limits
