"""What is known of each GPU and of its host in one window. Metrics and verdicts both read it, and nothing else.

Each figure is worked out when it is first asked for, and is kept for as long as the facts of that window are.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from gpuwhy.config import Config, Role
from gpuwhy.diagnosis import figures
from gpuwhy.model.cpu import CpuTimes
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.job import Job, Jobs
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.rdma import Port, Ports
from gpuwhy.model.storage import Filesystems
from gpuwhy.model.window import Sample, Window
from gpuwhy.signals.activity import Activity
from gpuwhy.signals.cores import CoreLoad
from gpuwhy.signals.gpu_series import gpu_series, known_gpus, residents
from gpuwhy.signals.inference import ServerSignals, server_signals
from gpuwhy.signals.job import JobProfile, job_profile
from gpuwhy.signals.network import (
    InterfaceSignals,
    NicSignals,
    PortSignals,
    interface_signals,
    nic_signals,
    port_signals,
)
from gpuwhy.signals.peaks import is_hopper, rated_clock_hertz
from gpuwhy.signals.series import Series, quotient
from gpuwhy.signals.storage import FilesystemSignals, StorageSignals, filesystem_signals, storage_signals
from gpuwhy.signals.training import TrainingSignals, training_signals
from gpuwhy.signals.work import Work, work_on
from gpuwhy.thresholds import Thresholds


class HostFacts:
    """What all GPUs share."""

    def __init__(self, window: Window, config: Config, gpus: list[Gpu]) -> None:
        self._window, self.config = window, config
        self.now, self.window_seconds = window.now, window.seconds
        self.gpus = gpus
        """The newest reading of each GPU that answers."""
        self.training: tuple[TrainingSignals, ...] = training_signals(window, gpus, config.gpus)
        self.servers: tuple[ServerSignals, ...] = server_signals(window, gpus, config)

    @cached_property
    def cores(self) -> CoreLoad:
        return CoreLoad(self._window.samples(CpuTimes))

    @property
    def memory(self) -> Memory:
        return self._window.latest(Memory) or Memory()

    @cached_property
    def swap_in_rate(self) -> float | None:
        return Series(self._window.samples(Paging)).rate(lambda paging: paging.swap_bytes_total.get("in"))

    @cached_property
    def storage(self) -> tuple[StorageSignals, ...]:
        return storage_signals(self._window)

    @cached_property
    def filesystems(self) -> tuple[FilesystemSignals, ...]:
        return filesystem_signals(self._window)

    @property
    def stuck_mounts(self) -> list[str]:
        reading = self._window.latest(Filesystems)
        return [each.mountpoint for each in reading.filesystems if each.stuck] if reading else []

    @cached_property
    def interfaces(self) -> tuple[InterfaceSignals, ...]:
        return interface_signals(self._window)

    @cached_property
    def nics(self) -> tuple[NicSignals, ...]:
        return nic_signals(self._window)

    @cached_property
    def ports(self) -> tuple[PortSignals, ...]:
        return port_signals(self._window)

    @property
    def port_readings(self) -> tuple[Port, ...]:
        reading = self._window.latest(Ports)
        return reading.ports if reading else ()

    @property
    def hidden_pids(self) -> set[int] | None:
        """The processes that were looked for and not found. It is None while no threads are read at all."""
        reading = self._window.latest(Jobs)
        return {job.pid for job in reading.jobs if not job.visible} if reading else None

    @cached_property
    def job_readings(self) -> Mapping[int, list[Sample[Job]]]:
        by_pid: dict[int, list[Sample[Job]]] = {}
        for at, reading in self._window.samples(Jobs):
            for job in reading.jobs:
                by_pid.setdefault(job.pid, []).append(Sample(at, job))
        return by_pid


@dataclass(frozen=True, kw_only=True)
class GpuFacts:
    host: HostFacts
    gpu: Gpu
    """The newest reading, which is an old one if the GPU is down."""
    work: Work
    whole_window: Activity
    """What the metrics cover. It has no readings if the GPU is down."""

    @property
    def limits(self) -> Thresholds:
        return self.host.config.thresholds

    @property
    def is_up(self) -> bool:
        return bool(self.whole_window.series.samples)

    @cached_property
    def activity(self) -> Activity:
        """What the verdict covers. The time before a job came says nothing about it."""
        pids, samples = set(self.gpu.pids), self.whole_window.series.samples
        own = [sample for sample in samples if not pids.isdisjoint(sample.value.pids)]
        return Activity(Series(own), self.work.dcgm) if 0 < len(own) < len(samples) else self.whole_window

    @property
    def busy(self) -> float:
        return self.activity.busy or 0

    @property
    def is_fed(self) -> bool:
        return self.busy >= self.limits.gpu_waiting_utilization

    @property
    def is_near_the_gate(self) -> bool:
        """Whether it only just counts as waiting."""
        return 0 < self.limits.gpu_waiting_utilization - self.busy < figures.NEAR_THE_GATE

    @property
    def is_unused(self) -> bool:
        return self.activity.busy is not None and self.busy <= self.limits.idle_utilization

    @property
    def serves(self) -> bool:
        return self.work.role is Role.INFERENCE

    @cached_property
    def rated_clock_hertz(self) -> float | None:
        """The clock at which the GPU reaches its peak FLOPS."""
        model = self.gpu.model
        configured = self.host.config.gpus.rated_clocks.get(model)
        return configured or rated_clock_hertz(model) or self.gpu.max_clock_hertz.get("sm")

    @cached_property
    def clock_loss(self) -> float | None:
        """How far below its rated clock the GPU runs while it is busy."""
        at_rated = quotient(self.activity.at_clock("busy", self.rated_clock_hertz), self.activity.utilization)
        return None if at_rated is None else 1 - at_rated

    @property
    def mfu_clock_hertz(self) -> float | None:
        """The clock that the MFU estimate is relative to.

        Hopper's tensor cores count as active for about 8% longer than their math takes. Dividing by the driver's
        highest clock, which is that much above the rated one, matched six loads on an H200 within 2 points.
        """
        model = self.gpu.model
        is_measured = is_hopper(model) and model not in self.host.config.gpus.rated_clocks
        return (is_measured and self.gpu.max_clock_hertz.get("sm")) or self.rated_clock_hertz

    @cached_property
    def is_link_degraded(self) -> bool | None:
        is_under_load = (self.whole_window.utilization or 0) >= figures.LINK_UNDER_LOAD
        return self.whole_window.is_link_degraded(self.host.gpus) if is_under_load else None

    @cached_property
    def processes(self) -> list[JobProfile]:
        """Where the threads of each process on the GPU spent their time, if they were watched."""
        readings = self.host.job_readings
        pids = [pid for pid in residents(self.gpu, self.host.gpus) if pid in readings] if readings else []
        return [job for pid in pids if (job := job_profile(readings[pid], self.activity.idle_between))]


class Facts:
    """The facts of one window."""

    def __init__(self, window: Window, config: Config) -> None:
        self.window = window
        answering = {series.latest.uuid: series for series in gpu_series(window) if series.latest.answered}
        self.host = HostFacts(window, config, [series.latest for series in answering.values()])
        self.gpus = tuple(self._of(gpu, answering.get(gpu.uuid, Series(()))) for gpu in known_gpus(window))

    def of_process(self, pid: int) -> GpuFacts:
        """For a process by itself, as if it were on a GPU of which nothing is known."""
        work = Work(role=Role.TRAINING, dcgm={})
        return GpuFacts(
            host=self.host, gpu=Gpu(gpu=0, uuid="", pids=(pid,)), work=work, whole_window=Activity(Series(()))
        )

    def _of(self, gpu: Gpu, series: Series[Gpu]) -> GpuFacts:
        work = work_on(gpu, self.window, self.host.config, self.host.training, self.host.servers)
        return GpuFacts(host=self.host, gpu=gpu, work=work, whole_window=Activity(series, work.dcgm))
