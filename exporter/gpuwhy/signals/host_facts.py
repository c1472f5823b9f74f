"""Gathers what is known of the host in one window. The facts of all its GPUs share it."""

from collections.abc import Mapping
from functools import cached_property

from gpuwhy.errors import Contain
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.job import Job, Jobs
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.rdma import Port, Ports
from gpuwhy.model.stacks import Burst, Stacks
from gpuwhy.model.storage import Filesystems
from gpuwhy.model.window import Sample, Window
from gpuwhy.settings.config import Config
from gpuwhy.signals.cores import CoreLoad
from gpuwhy.signals.host import steady_cpu_times
from gpuwhy.signals.inference import ServerSignals, server_signals
from gpuwhy.signals.network import (
    InterfaceSignals,
    NicSignals,
    PortSignals,
    interface_signals,
    nic_signals,
    port_signals,
)
from gpuwhy.signals.series import Series
from gpuwhy.signals.storage import FilesystemSignals, StorageSignals, filesystem_signals, storage_signals
from gpuwhy.signals.training import TrainingSignals, training_signals


class HostFacts:
    def __init__(self, window: Window, config: Config, gpus: list[Gpu], contain: Contain) -> None:
        self._window, self.config, self.contain = window, config, contain
        self.now, self.window_seconds = window.now, window.seconds
        self.gpus = gpus
        self.training: tuple[TrainingSignals, ...] = contain(
            "training", lambda: training_signals(window, gpus, config.gpus), ()
        )
        self.servers: tuple[ServerSignals, ...] = contain("inference", lambda: server_signals(window, gpus, config), ())

    @cached_property
    def cores(self) -> CoreLoad:
        return CoreLoad(steady_cpu_times(self._window))

    @property
    def memory(self) -> Memory:
        return self._window.latest(Memory) or Memory()

    @cached_property
    def swap_in_rate(self) -> float | None:
        return Series(self._window.samples(Paging)).rate(lambda paging: paging.swap_bytes_total.get("in"))

    @property
    def oom_kills(self) -> bool:
        return bool(Series(self._window.samples(Paging)).rate(lambda paging: paging.memory_oom_kills_total))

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
    def watched(self) -> Jobs | None:
        """Returns the newest reading of the jobs' threads, or None while no threads are read at all."""
        return self._window.latest(Jobs)

    @cached_property
    def job_readings(self) -> Mapping[int, list[Sample[Job]]]:
        by_pid: dict[int, list[Sample[Job]]] = {}
        for at, reading in self._window.samples(Jobs):
            for job in reading.jobs:
                by_pid.setdefault(job.pid, []).append(Sample(at, job))
        return by_pid

    @cached_property
    def bursts(self) -> list[Sample[Burst]] | None:
        """Returns the bursts of stack samples that are still kept, or None while stacks are off."""
        readings = self._window.samples(Stacks)
        return [Sample(at, each) for at, reading in readings for each in reading.bursts] if readings else None
