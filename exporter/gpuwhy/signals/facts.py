"""Gathers what is known of each GPU in one window. Metrics and verdicts both read these facts, so they agree.

Each figure is worked out when it is first asked for, and is kept for as long as the facts of that window are.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate, pairwise

from gpuwhy.errors import Contain, uncontained
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.metric import Breakdown
from gpuwhy.model.window import Window
from gpuwhy.settings.config import Config, Role
from gpuwhy.settings.thresholds import Thresholds
from gpuwhy.signals import figures
from gpuwhy.signals.activity import Activity
from gpuwhy.signals.course import Course, first_course, next_course, start_up_proof_seconds
from gpuwhy.signals.gpu_series import gpu_series, known_gpus, residents
from gpuwhy.signals.holders import Holder, holders
from gpuwhy.signals.host_facts import HostFacts
from gpuwhy.signals.identity import JobId
from gpuwhy.signals.intervals import Interval, idle_between, interval_of
from gpuwhy.signals.job import JobProfile, job_profile
from gpuwhy.signals.peaks import is_hopper, rated_clock_hertz
from gpuwhy.signals.series import Series, quotient
from gpuwhy.signals.stacks import JobStacks, job_stacks
from gpuwhy.signals.work import Work, work_on


@dataclass(frozen=True, kw_only=True)
class GpuFacts:
    """Holds what is known of one GPU and its job in one window."""

    host: HostFacts
    gpu: Gpu
    """This is the newest reading, which is an old one if the GPU is down."""
    work: Work
    whole_window: Activity
    """The metrics cover this activity. It has no readings if the GPU is down."""
    earlier: Course | None = None
    """This is the job's course at the end of the previous window."""

    @property
    def limits(self) -> Thresholds:
        return self.host.config.thresholds

    @property
    def is_up(self) -> bool:
        return bool(self.whole_window.series.samples)

    def intervals_since(self, since: float) -> list[Interval]:
        pairs = (pair for pair in pairwise(self.whole_window.series.samples) if pair[1].at > since)
        return [interval_of(Activity(Series(pair), self.work.dcgm), self.limits) for pair in pairs]

    @cached_property
    def new_intervals(self) -> list[Interval]:
        """Returns the intervals with a busy share that the previous window did not have."""
        return [
            each for each in self.intervals_since(self.earlier.until if self.earlier else -math.inf) if each.seconds
        ]

    @cached_property
    def intervals(self) -> list[Interval]:
        """Returns the intervals with a busy share in the judged time."""
        return [each for each in self.intervals_since(self.judged_since) if each.seconds]

    @cached_property
    def course(self) -> Course | None:
        """Returns the job's course after the newest reading, or None for a GPU that has never answered."""
        if not self.is_up:
            return self.earlier
        at, gpu = next(each for each in self.whole_window.series.samples if each.value.answered)
        course = self.earlier or first_course(at, frozenset(gpu.pids), gpu, was_seen_to_come=False)
        for interval in self.new_intervals:
            course = next_course(course, interval, self._in_view, self.limits)
        return course

    @property
    def _in_view(self) -> float:
        """Returns the window's length in seconds, or the time that the readings cover if that is less."""
        return min(self.whole_window.seconds, self.host.window_seconds)

    @property
    def proof_seconds(self) -> float:
        """Returns for how long kernels must keep coming to count as steps rather than as start-up."""
        return start_up_proof_seconds(self._in_view)

    @cached_property
    def _is_new(self) -> bool:
        """Returns whether gpuwhy may have seen the job's start-up: it saw the job come, or found it young."""
        if not self.course or not self.course.pids:
            return False
        newest = (readings[-1] for pid in self.course.pids if (readings := self.host.job_readings.get(pid)))
        ages = [job.age_seconds - (at - self.course.came_at) for at, job in newest if job.age_seconds is not None]
        return self.course.was_seen_to_come or max(ages, default=math.inf) < figures.YOUNG_SECONDS

    @property
    def start_up_seconds(self) -> float | None:
        """Returns for how long the job has been starting, or None if it does not count as starting."""
        if not self.course or self.course.steady_since is not None or not self._is_new:
            return None
        seconds = self.course.until - self.course.came_at
        return seconds if seconds < figures.LONGEST_START_SECONDS else None

    @property
    def quiet_seconds(self) -> float:
        """Returns for how long the GPU has done no work, whether it idled or only spun."""
        return self.course.until - self.course.quiet_since if self.course and self.course.quiet_since is not None else 0

    @cached_property
    def judged_since(self) -> float:
        """Returns the monotonic time from which the verdict judges, which is minus infinity if nothing is left out.

        The time before a job came, its start-up, and trouble that it has left behind say nothing about it now.
        """
        if not self.course:
            return -math.inf
        came_at = self.course.came_at if self.course.was_seen_to_come and self.course.pids else None
        steady_since = self.course.steady_since if self._is_new else None
        return max(
            (at for at in (came_at, steady_since, self.course.recovered_at) if at is not None), default=-math.inf
        )

    @property
    def has_recovered(self) -> bool:
        """Returns whether the job has worked well for long enough since a stall that is still in the window."""
        return bool(
            self.course and self.course.well_since == self.judged_since and self.activity is not self.whole_window
        )

    @cached_property
    def activity(self) -> Activity:
        """Returns the GPU's activity in the judged time, which is the part of the window from `judged_since` on."""
        samples = self.whole_window.series.samples
        if not samples or samples[0].at >= self.judged_since:
            return self.whole_window
        return Activity(Series([each for each in samples if each.at >= self.judged_since]), self.work.dcgm)

    @property
    def busy(self) -> float:
        """Returns the share of the judged time in which a kernel ran, or 0 if that is not known."""
        return self.activity.busy or 0

    @property
    def is_fed(self) -> bool:
        """Returns whether the GPU is busy enough not to count as waiting."""
        return self.busy >= self.limits.gpu_waiting_utilization

    @property
    def is_near_the_gate(self) -> bool:
        """Returns whether the GPU's busy share is only just below `gpu_waiting_utilization`."""
        return 0 < self.limits.gpu_waiting_utilization - self.busy < figures.NEAR_THE_GATE

    @property
    def is_unused(self) -> bool:
        """Returns whether the GPU is known to be no busier than `idle_utilization`."""
        return self.activity.busy is not None and self.busy <= self.limits.idle_utilization

    @property
    def serves(self) -> bool:
        """Returns whether the GPU's role is inference."""
        return self.work.role is Role.INFERENCE

    @cached_property
    def rated_clock_hertz(self) -> float | None:
        """Returns the clock at which the GPU reaches its peak FLOPS, from the config, `peaks.py` or the driver."""
        model = self.gpu.model
        configured = self.host.config.gpus.rated_clocks.get(model)
        return configured or rated_clock_hertz(model) or self.gpu.max_clock_hertz.get("sm")

    @cached_property
    def clock_loss(self) -> float | None:
        """Returns the share by which the GPU runs below its rated clock while it is busy."""
        at_rated = quotient(self.activity.at_clock("busy", self.rated_clock_hertz), self.activity.utilization)
        return None if at_rated is None else 1 - at_rated

    @property
    def mfu_clock_hertz(self) -> float | None:
        """Returns the clock that the MFU estimate is relative to.

        Hopper's tensor cores count as active for about 8% longer than their math takes. Dividing by the driver's
        highest clock, which is that much above the rated one, matched six loads on an H200 within 2 points.
        """
        model = self.gpu.model
        is_measured = is_hopper(model) and model not in self.host.config.gpus.rated_clocks
        return (is_measured and self.gpu.max_clock_hertz.get("sm")) or self.rated_clock_hertz

    @property
    def peak_shares(self) -> Breakdown:
        """Splits the GPU's peak FLOPS into four losses and the MFU estimate, which add up to 1.

        The losses are the steps from all time to busy time, to SM activity, to tensor activity and to the MFU estimate.
        The result is empty if one of those is not known.
        """
        activity, units = self.activity, self.activity.units
        levels = (1, activity.busy, units.get("sm"), units.get("tensor"), activity.mfu(self.mfu_clock_hertz), 0)
        measured = [each for each in levels if each is not None]
        if len(measured) < len(levels):
            return {}
        steps = (upper - lower for upper, lower in pairwise(accumulate(measured, min)))
        return dict(zip(("idle", "empty_sms", "other_work", "clock", "tensor"), steps, strict=True))

    @cached_property
    def is_link_degraded(self) -> bool | None:
        """Returns whether the PCIe link is degraded, or None if that is unknown or the GPU had too little load."""
        is_under_load = (self.whole_window.utilization or 0) >= figures.LINK_UNDER_LOAD
        return self.whole_window.is_link_degraded(self.host.gpus) if is_under_load else None

    @cached_property
    def holders(self) -> list[Holder]:
        running = {pid: each for each in self.work.workloads for pid in each.pids}
        allocated = [each for each in self.work.workloads if not each.pids]
        return holders(self.gpu, residents(self.gpu, self.host.gpus), running, allocated, self.work.launches)

    @property
    def jobs(self) -> frozenset[JobId]:
        return frozenset(each.job for each in self.holders)

    @cached_property
    def processes(self) -> list[JobProfile]:
        """Returns where the threads of each watched process on the GPU spent the judged time."""
        readings = self.host.job_readings
        pids = [pid for pid in residents(self.gpu, self.host.gpus) if pid in readings] if readings else []
        judged = (
            [each for each in readings[pid] if each.at - each.value.seconds / 2 >= self.judged_since] for pid in pids
        )
        jobs = filter(None, (job_profile(own, partial(idle_between, self.intervals)) for own in judged))
        return [replace(job, stacks=self.stacks(job.pid)) for job in jobs]

    def stacks(self, pid: int | None) -> JobStacks | None:
        """Returns the sampled stacks of a process on this GPU, or None while stacks are off."""
        if pid is None or self.host.bursts is None:
            return None
        own = [each for each in self.host.bursts.get(pid, ()) if each.at >= self.judged_since]
        start = self.host.now - self.host.window_seconds
        return job_stacks(pid, own, start, self.activity.busy, partial(idle_between, self.intervals))


class Facts:
    """Holds the facts on the host and on each known GPU in one window."""

    def __init__(
        self, window: Window, config: Config, earlier: "Facts | None" = None, contain: Contain = uncontained
    ) -> None:
        """Continues each job's course from `earlier`, the previous window's facts, or else from this window alone."""
        self.window = window
        self._courses = {
            each.gpu.uuid: contain("verdict", partial(getattr, each, "course"), None)
            for each in (earlier.gpus if earlier else ())
        }
        answering = {series.latest.uuid: series for series in gpu_series(window) if series.latest.answered}
        latest = [series.latest for series in answering.values()]
        self.host: HostFacts = HostFacts(window, config, latest, earlier.host if earlier else None, contain)
        self.gpus: tuple[GpuFacts, ...] = tuple(
            self._of(gpu, answering.get(gpu.uuid, Series(()))) for gpu in known_gpus(window)
        )

    def of_process(self, pid: int) -> GpuFacts:
        """Returns facts for a process by itself, as if it were on a GPU of which nothing is known."""
        work = Work(role=Role.TRAINING, dcgm={})
        return GpuFacts(
            host=self.host, gpu=Gpu(gpu=0, uuid="", pids=(pid,)), work=work, whole_window=Activity(Series(()))
        )

    def _of(self, gpu: Gpu, series: Series[Gpu]) -> GpuFacts:
        work = work_on(gpu, self.window, self.host.config, self.host.training, self.host.servers)
        return GpuFacts(
            host=self.host,
            gpu=gpu,
            work=work,
            whole_window=Activity(series, work.dcgm),
            earlier=self._courses.get(gpu.uuid),
        )
