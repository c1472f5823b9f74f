"""Joins the GPUs' processes and the schedulers' allocations. It is rebuilt each time, so series go with their job."""

from collections.abc import Callable
from dataclasses import replace

from gpuwhy.config import AttributionSettings
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.window import Window
from gpuwhy.model.workload import JobAllocations, Owner, PodAllocations, Usage, Workload, Workloads
from gpuwhy.signals.gpu_series import gpu_series, home_of, known_gpus, residents
from gpuwhy.signals.identity import uses
from gpuwhy.sources.attribution.launch import engine_of
from gpuwhy.sources.attribution.owners import Identity, Owners
from gpuwhy.sources.attribution.usage import cpus_by_node, read_usage, tree_cpu_seconds
from gpuwhy.sources.job.family import Family
from gpuwhy.sources.job.task import read_stat
from gpuwhy.sources.probe import Probe

Key = tuple[str, Owner]
"""A GPU's UUID and who is on it."""


class WorkloadReader:
    def __init__(self, window: Callable[[], Window]) -> None:
        self._window = window
        self._owners = Owners()
        self._family: Family | None = None
        self._nodes: dict[int, set[int]] | None = None
        self._published: set[Key] = set()
        self._dropped: set[Key] = set()
        self._dropped_total = 0
        self._booked_on: dict[int, str] = {}

    def read(self, probe: Probe, settings: AttributionSettings) -> Workloads:
        window = self._window()
        answering = {series.latest.uuid: series.latest for series in gpu_series(window) if series.latest.answered}
        # Of a GPU that is down only the allocations are known, and they say whose job it takes along.
        gpus = {gpu.uuid: answering.get(gpu.uuid) or _without_processes(gpu) for gpu in known_gpus(window) if gpu.uuid}
        procfs, all_pids = probe.roots.procfs, {pid for gpu in gpus.values() for pid in gpu.pids}
        stats = {pid: stat for pid in all_pids if (stat := read_stat(f"{procfs}/{pid}"))}
        identities = self._owners.of(probe, stats, settings.user_names)
        found = {
            (uuid, owner): pids
            for uuid, gpu in gpus.items()
            for owner, pids in _on_gpu(gpu, identities, _allocated(window, gpu)).items()
        }
        found = {key: found[key] for key in self._within_the_cap(found, gpus, settings.max_workloads)}
        usages = self._usages(probe, {key: pids for key, pids in found.items() if pids}, gpus, identities)
        homes = {uuid: residents(gpu, list(gpus.values())) for uuid, gpu in gpus.items()}
        workloads = (
            Workload(
                gpu=gpus[uuid].gpu,
                uuid=uuid,
                **{name: getattr(owner, name) for name in owner.names},
                # A process that cannot be seen or named may be this workload's.
                processes=len(pids) if pids or _all_are_named(gpus[uuid], identities) else None,
                usage=usages.get((uuid, owner)),
                mig_info={str(each.gpu_instance): 1 for each in gpus[uuid].mig_instances if set(each.pids) & set(pids)},
                pids=tuple(pids),
                launches=tuple(sorted({key for pid in pids if pid in homes[uuid] for key in identities[pid].launches})),
                engines=tuple(sorted({each for pid in pids if (each := engine_of(procfs, stats[pid]))})),
            )
            for (uuid, owner), pids in found.items()
        )
        return Workloads(workloads=tuple(workloads), dropped_total=self._dropped_total)

    def _within_the_cap(self, found: dict[Key, list[int]], gpus: dict[str, Gpu], most: int) -> list[Key]:
        """The GPUs take turns, so that a crowded one cannot displace the others. Who has series keeps them."""

        def precedence(key: Key) -> tuple[bool, int]:
            return key in self._published, sum(gpus[key[0]].process_memory_bytes.get(pid, 0) for pid in found[key])

        queues = [sorted((key for key in found if key[0] == uuid), key=precedence, reverse=True) for uuid in gpus]
        turns = {key: turn for queue in queues for turn, key in enumerate(queue)}
        ranked = sorted(turns, key=turns.__getitem__)
        self._published, dropped = set(ranked[:most]), set(ranked[most:])
        self._dropped_total += len(dropped - self._dropped)
        self._dropped = dropped
        return ranked[:most]

    def _usages(
        self, probe: Probe, running: dict[Key, list[int]], gpus: dict[str, Gpu], identities: dict[int, Identity]
    ) -> dict[Key, Usage]:
        # Forgotten between jobs, since pids are used again.
        family = self._family = (self._family or Family(probe.roots.procfs)) if running else None
        if family is None:
            return {}
        nodes = self._nodes = cpus_by_node(probe.roots) if self._nodes is None else self._nodes

        def read(key: Key) -> Usage:
            pids = running[key]
            return read_usage(probe.roots, gpus[key[0]], pids, nodes, identities[pids[0]].has_own_cgroup)

        # The first GPU that a process was seen to live on, so that its time does not move when its memory does.
        homes = {pid: home.uuid for pid in identities if (home := home_of(pid, gpus.values()))}
        self._booked_on = homes | {
            pid: uuid
            for pid, uuid in self._booked_on.items()
            if pid in homes and uuid in gpus and pid in gpus[uuid].pids
        }

        def cpu_seconds(key: Key) -> float | None:
            own = [pid for pid in running[key] if self._booked_on.get(pid) == key[0]]
            return tree_cpu_seconds(probe.roots, family, own, identities)

        return {
            key: replace(usage, cpu_seconds_total=cpu_seconds(key)) for key, usage in probe.each(running, read).items()
        }


def _without_processes(gpu: Gpu) -> Gpu:
    return replace(gpu, processes=None, pids=())


def _all_are_named(gpu: Gpu, identities: dict[int, Identity]) -> bool:
    return gpu.processes == sum(pid in identities and identities[pid].is_complete for pid in gpu.pids)


def _allocated(window: Window, gpu: Gpu) -> list[Owner]:
    readings = [each for each in (window.latest(PodAllocations), window.latest(JobAllocations)) if each]
    names = {gpu.uuid, str(gpu.gpu), *gpu.aliases}
    return list(
        dict.fromkeys(each.owner for reading in readings for each in reading.allocations if each.device in names)
    )


def _on_gpu(gpu: Gpu, identities: dict[int, Identity], allocated: list[Owner]) -> dict[Owner, list[int]]:
    pods = [owner for owner in allocated if owner.workload_pod]
    owners: dict[Owner, list[int]] = {}
    for pid in (pid for pid in sorted(gpu.pids) if pid in identities):
        owners.setdefault(identities[pid].owner, []).append(pid)
    # Where the log folders are closed, the kubelet's one pod on this GPU is the one whose uid was seen.
    in_pods = [owner for owner in owners if owner.workload_pod]
    if len(pods) == len(in_pods) == 1 and (not in_pods[0].workload_namespace or uses(in_pods[0], pods[0])):
        owners[replace(pods[0], user=in_pods[0].user, hpc_job=in_pods[0].hpc_job)] = owners.pop(in_pods[0])
    # Slurm without cgroups, or a container that the job had Docker start.
    jobs = [owner.hpc_job for owner in allocated if owner.hpc_job]
    if len(jobs) == 1 and not any(owner.hpc_job or owner.workload_pod for owner in owners):
        owners = {replace(owner, hpc_job=jobs[0]): pids for owner, pids in owners.items()}
    unused = [each for each in allocated if not any(uses(owner, each) for owner in owners)]
    return owners | {owner: [] for owner in unused}
