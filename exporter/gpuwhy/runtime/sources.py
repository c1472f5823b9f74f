"""Holds the one table of sources, which says what each reads, with which settings, and how often."""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from operator import attrgetter

from gpuwhy.model.cpu import CpuTimes, Governors, LoadAverage, Pressure
from gpuwhy.model.gpu import GPU_READINGS, AmdGpus, Gpus
from gpuwhy.model.gpu_health import LoggedXids
from gpuwhy.model.inference import DcgmActivity, Servers
from gpuwhy.model.job import Jobs
from gpuwhy.model.memory import Memory, Paging
from gpuwhy.model.metric import Record
from gpuwhy.model.network import Interfaces, Links, Nics, Targets, Tcp
from gpuwhy.model.rdma import Ports
from gpuwhy.model.stacks import Stacks
from gpuwhy.model.storage import CephClients, Disks, Filesystems, LustreClients, NfsExports, NvmeDrives
from gpuwhy.model.training import JobReports
from gpuwhy.model.window import Window
from gpuwhy.model.workload import JobAllocations, PodAllocations, SlurmJobs, Workloads
from gpuwhy.sampling.inference_servers import InferenceServers
from gpuwhy.sampling.job_watcher import JobWatcher
from gpuwhy.sampling.nvml_supervisor import Demand, NvmlSupervisor
from gpuwhy.sampling.poller import Source
from gpuwhy.sampling.sampler import Sampler
from gpuwhy.sampling.stack_watcher import StackWatcher
from gpuwhy.sampling.workloads import WorkloadReader
from gpuwhy.settings.config import Config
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
from gpuwhy.sources.attribution.slurm import SlurmReader
from gpuwhy.sources.client.receiver import Receiver
from gpuwhy.sources.endpoints import dcgm
from gpuwhy.sources.host_reader import HostReader, Roots
from gpuwhy.sources.kmsg import KernelLog
from gpuwhy.sources.latency import Prober
from gpuwhy.sources.rdma.ports import PortReader

SHORTEST_WINDOW_TO_REST = 30


def fastest_interval(window: float) -> float:
    """Returns the seconds between two polls of the GPUs, and of the other sources that are polled most often.

    GPUs need a short interval because their clocks are momentary values, and the driver keeps few samples.
    """
    return min(max(window / 15, 1), 2)


def all_sources(
    config: Callable[[], Config],
    window: float,
    current_window: Callable[[], Window] = lambda: Window(0, 0, {}),
    pids: Collection[int] | None = None,
    receiver: Receiver | None = None,
    stacks: StackWatcher | None = None,
    video: Demand | None = None,
) -> tuple[Source, ...]:
    """Returns every source. Each asks for the config whenever it reads, so that a reload reaches it.

    If `pids` is given, even empty, those processes and the jobs of all GPUs have their threads sampled. If it is None,
    only the jobs whose GPU waits do.
    """
    fast = fastest_interval(window)
    usual = min(max(window / 6, 1), 5)
    slow = min(window / 2, 15)
    # On a GPU with a steady load, the slow NVML calls may be skipped for 12 s, since the driver keeps 14 s of samples.
    # With a short window, and in `diagnose` and `record`, no call is skipped.
    steady_seconds = 12 if window >= SHORTEST_WINDOW_TO_REST and pids is None else 0
    nvml, amd, receiver = NvmlSupervisor(video, steady_seconds), Cards(), receiver or Receiver(None)
    jobs, workloads = JobWatcher(current_window, window, pids or ()), WorkloadReader(current_window)
    servers = InferenceServers(lambda: [each.latest for each in gpu_series(current_window(), math.inf)])
    ports, prober, statistics = PortReader(), Prober(), ethtool.Statistics()
    stacks = stacks or StackWatcher(window, is_budgeted=True)

    def given(read: Callable[..., Record], *settings: str) -> Callable[[HostReader], Record]:
        """Wraps `read` so that it also gets the current values of the named settings."""
        return lambda reader: read(reader, *(attrgetter(name)(config()) for name in settings))

    host = partial(Source, interval=usual, resting_interval=slow)
    watch = given(jobs.read, "thresholds.gpu_waiting_utilization") if pids is None else jobs.read
    include = "network.include_devices"
    return (
        Source("nvml", Gpus, given(nvml.read, "gpus.release_file"), fast, announce_absence=True, close=nvml.close),
        Source("kmsg", LoggedXids, KernelLog().read, usual),
        Source("amdgpu", AmdGpus, amd.read, fast, close=amd.close),
        Source(
            "workloads",
            Workloads,
            given(workloads.read, "attribution"),
            usual,
            pause=workloads.pause,
            notice=workloads.notice,
        ),
        Source("slurm", SlurmJobs, given(SlurmReader().read, "attribution.user_names"), fast),
        Source("kubelet", PodAllocations, given(kubelet.read, "attribution.kubelet_socket"), fast),
        Source("jobmap", JobAllocations, given(job_mapping.read, "attribution.job_mapping_dir"), fast),
        Source("client", JobReports, receiver.read, fast, pause=receiver.pause, close=receiver.close),
        Source("inference", Servers, given(servers.read, "inference"), usual),
        Source("dcgm", DcgmActivity, given(dcgm.read, "gpus.dcgm_exporter"), usual),
        Source("jobs", Jobs, watch, fast, pause=jobs.pause),
        Source("stacks", Stacks, stacks.read, usual, pause=stacks.pause, close=stacks.close),
        host("cpu", CpuTimes, cpu.read),
        Source("cpufreq", Governors, cpufreq.read, slow),
        host("loadavg", LoadAverage, loadavg.read),
        host("pressure", Pressure, pressure.read),
        host("meminfo", Memory, meminfo.read),
        host("vmstat", Paging, vmstat.read),
        host("diskstats", Disks, given(diskstats.read, "storage.exclude_devices", "storage.stacked_devices")),
        host("nfs", NfsExports, nfs.NfsReader().read),
        Source("lustre", LustreClients, lustre.read, slow),
        host("ceph", CephClients, ceph.read),
        Source("nvme", NvmeDrives, nvme.read, 60),
        Source("filesystem", Filesystems, given(filesystem.read, "storage.exclude_mountpoints"), slow),
        host("netdev", Interfaces, given(netdev.read, include)),
        Source("netclass", Links, given(netclass.read, include), slow),
        Source("ethtool", Nics, given(partial(ethtool.read, statistics=statistics), include), slow),
        host("netstat", Tcp, netstat.read),
        host("rdma", Ports, given(ports.read, "network.expected_rdma_ports")),
        Source("probes", Targets, given(prober.read, "probes.addresses"), 1),
    )


def create_sampler(
    config: Callable[[], Config],
    roots: Roots,
    window: float,
    collectors: Collection[str],
    pids: Collection[int] | None,
    receiver: Receiver,
    fast_seconds: float = 0,
) -> Sampler:
    """Returns a sampler for the sources that `collectors` names. It starts to read when its `with` block is entered.

    For its first `fast_seconds`, it reads the GPUs once a second.
    """
    stacks = StackWatcher(window, is_budgeted=pids is None) if "stacks" in collectors else None
    sampler = Sampler(roots, window, stacks)
    for source in all_sources(config, window, sampler.window, pids, receiver, stacks, sampler.video):
        if source.name in collectors:
            sampler.add(replace(source, fast_seconds=fast_seconds) if source.reading in GPU_READINGS else source)
    return sampler
