"""Starts the sources and hands out the window of their readings."""

import math
import threading
import time
from collections.abc import Callable, Collection
from functools import partial
from types import TracebackType
from typing import Self

from gpuwhy.config import Config
from gpuwhy.model.cpu import CpuTimes, Governors, LoadAverage, Pressure
from gpuwhy.model.gpu import AmdGpus, Gpus
from gpuwhy.model.gpu_health import LoggedXids
from gpuwhy.model.inference import DcgmActivity, Servers
from gpuwhy.model.job import Jobs
from gpuwhy.model.latency import Targets
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.network import Interfaces, Links, Nics, Tcp
from gpuwhy.model.rdma import Ports
from gpuwhy.model.storage import CephClients, Disks, Filesystems, LustreClients, NfsExports, NvmeDrives
from gpuwhy.model.training import JobReports
from gpuwhy.model.window import Poll, Window
from gpuwhy.model.workload import JobAllocations, PodAllocations, Workloads
from gpuwhy.sampling.job_watcher import JobWatcher
from gpuwhy.sampling.nvml_supervisor import NvmlSupervisor
from gpuwhy.sampling.poller import Poller, Source
from gpuwhy.sampling.workloads import WorkloadReader
from gpuwhy.signals.gpu_series import gpu_series
from gpuwhy.sources import (
    ceph,
    cpu,
    cpufreq,
    diskstats,
    ethtool,
    filesystem,
    loadavg,
    lustre,
    meminfo,
    netclass,
    netdev,
    netstat,
    nfs,
    nvme,
    pressure,
    vmstat,
)
from gpuwhy.sources.amdgpu.cards import Cards
from gpuwhy.sources.attribution import job_mapping, kubelet
from gpuwhy.sources.client.receiver import Receiver
from gpuwhy.sources.endpoints import dcgm
from gpuwhy.sources.endpoints.inference import InferenceServers
from gpuwhy.sources.kmsg import KernelLog
from gpuwhy.sources.latency import Prober
from gpuwhy.sources.probe import Roots
from gpuwhy.sources.rdma.ports import PortReader


def fastest_interval(window: float) -> float:
    """Clocks are momentary, and the driver's sample ring is short."""
    return min(max(window / 15, 1), 2)


def all_sources(
    config: Config,
    window: float,
    current_window: Callable[[], Window] = lambda: Window(0, 0, {}),
    pids: Collection[int] | None = None,
    receiver: Receiver | None = None,
) -> tuple[Source, ...]:
    """With `pids`, even none, every GPU's job is watched closely. Otherwise only those whose GPU waits."""
    fast = fastest_interval(window)
    usual = min(max(window / 6, 1), 5)
    slow = min(window / 2, 15)
    nvml, amd = NvmlSupervisor(), Cards()
    watch_below = config.thresholds.gpu_waiting_utilization if pids is None else math.inf
    jobs = JobWatcher(current_window, window, watch_below, pids or ())
    storage, include, attribution = config.storage, config.network.include_devices, config.attribution
    receiver = receiver or Receiver(None)
    urls = {name: server.url for name, server in config.inference.servers.items()}
    servers = InferenceServers(urls, lambda: {pid for each in gpu_series(current_window()) for pid in each.latest.pids})
    targets = {name: target.address for name, target in config.probes.targets.items()}
    disks = partial(diskstats.read, exclude=storage.exclude_devices, stacked=storage.stacked_devices)
    return (
        Source("nvml", Gpus, nvml.read, fast, announce_absence=True, close=nvml.close),
        Source("kmsg", LoggedXids, KernelLog().read, usual),
        Source("amdgpu", AmdGpus, amd.read, fast, close=amd.close),
        Source("workloads", Workloads, WorkloadReader(current_window, attribution).read, usual),
        Source("kubelet", PodAllocations, partial(kubelet.read, socket_path=attribution.kubelet_socket), slow),
        Source("jobmap", JobAllocations, partial(job_mapping.read, folder=attribution.job_mapping_dir), usual),
        Source("client", JobReports, receiver.read, fast, pause=receiver.pause, close=receiver.close),
        Source("inference", Servers, servers.read, usual),
        Source("dcgm", DcgmActivity, partial(dcgm.read, url=config.gpus.dcgm_exporter), usual),
        Source("jobs", Jobs, jobs.read, fast, pause=jobs.pause),
        Source("cpu", CpuTimes, cpu.read, usual),
        Source("cpufreq", Governors, cpufreq.read, slow),
        Source("loadavg", LoadAverage, loadavg.read, usual),
        Source("pressure", Pressure, pressure.read, usual),
        Source("meminfo", Memory, meminfo.read, usual),
        Source("vmstat", Paging, vmstat.read, usual),
        Source("diskstats", Disks, disks, usual),
        Source("nfs", NfsExports, nfs.NfsReader().read, usual),
        Source("lustre", LustreClients, lustre.read, slow),
        Source("ceph", CephClients, ceph.read, usual),
        Source("nvme", NvmeDrives, nvme.read, 60),
        Source("filesystem", Filesystems, partial(filesystem.read, exclude=storage.exclude_mountpoints), slow),
        Source("netdev", Interfaces, partial(netdev.read, include=include), usual),
        Source("netclass", Links, partial(netclass.read, include=include), slow),
        Source("ethtool", Nics, partial(ethtool.read, include=include, statistics=ethtool.Statistics()), slow),
        Source("netstat", Tcp, netstat.read, usual),
        Source("rdma", Ports, PortReader(config.network.expected_rdma_ports).read, usual),
        Source("probes", Targets, partial(Prober().read, addresses=targets), 1 if targets else 60),
    )


class Sampler:
    def __init__(
        self,
        config: Config,
        roots: Roots,
        window: float,
        collectors: Collection[str],
        pids: Collection[int] | None,
        receiver: Receiver,
    ) -> None:
        self._seconds = window
        sources = [
            source for source in all_sources(config, window, self.window, pids, receiver) if source.name in collectors
        ]
        self.intervals = {source.name: source.interval for source in sources}
        self._pollers = [Poller(source, roots, window) for source in sources]
        self._stop = threading.Event()

    def listen(self, listener: Callable[[Poll], None]) -> None:
        for poller in self._pollers:
            poller.listeners.append(listener)

    def __enter__(self) -> Self:
        for poller in self._pollers:
            threading.Thread(target=poller.run, args=(self._stop,), name=poller.source.name, daemon=True).start()
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._stop.set()
        for poller in self._pollers:
            poller.source.close()

    def window(self) -> Window:
        """Touches no hardware and never waits."""
        now = time.monotonic()
        return Window(now, self._seconds, {poller.source.reading: poller.history(now) for poller in self._pollers})
