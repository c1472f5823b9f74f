"""Identifies the owner of each process on a GPU, and caches the answer for the life of the process."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from gpuwhy.model.workload import Owner
from gpuwhy.sources import mounts
from gpuwhy.sources.attribution import names
from gpuwhy.sources.attribution.cgroup_path import PathFacts, parse_paths
from gpuwhy.sources.attribution.launch import Launch, read_launch
from gpuwhy.sources.host_reader import HostReader
from gpuwhy.sources.job.cgroup_folders import CgroupFolders, parse_membership
from gpuwhy.sources.job.task import ProcStat, is_gpu_process, process_folder, text_or_empty
from gpuwhy.sources.processes import uid_of

LONGEST_NAME = 253  # This is the longest name that a pod can have.


@dataclass(frozen=True)
class Identity:
    owner: Owner
    has_own_cgroup: bool
    """This is true if the process is in the cgroup of a Slurm job, a pod or a container."""
    launch: Launch
    read_with: tuple[int, int]
    """It had this many threads and siblings when `launch` was read. Both grow while a launch gets going."""
    types_above_shm: frozenset[str]
    """These are the types of the file systems on the path to the process's /dev/shm."""
    is_complete: bool
    """This is false while an id stands in for a name that may yet turn up. The process is then identified again."""

    def is_final(self, threads: int, siblings: int) -> bool:
        threads_then, siblings_then = self.read_with
        return self.is_complete and threads <= threads_then and siblings <= siblings_then


class Owners:
    def __init__(self) -> None:
        self._user_names = True
        self._known: dict[tuple[int, int], Identity] = {}

    def of(self, reader: HostReader, stats: Mapping[int, ProcStat], user_names: bool) -> dict[int, Identity]:
        """Returns each process's identity by pid. Only a new process, or one whose identity may change, is read."""
        if user_names != self._user_names:
            self._user_names, self._known = user_names, {}
        # Pids are used again, so the start time is part of the key.
        keys = [(pid, stat.started) for pid, stat in stats.items()]
        known = {key: self._known[key] for key in keys if key in self._known}
        in_order = sorted(stats, key=lambda pid: (stats[pid].started, pid))
        siblings = {pid: [each for each in in_order if stats[each].parent == stats[pid].parent] for pid in stats}
        final = {(pid, at) for (pid, at), it in known.items() if it.is_final(stats[pid].threads, len(siblings[pid]))}

        def identify(key: tuple[int, int]) -> Identity | None:
            pid, _ = key
            return self._identify(reader, pid, stats[pid], siblings[pid])

        found = reader.each([key for key in keys if key not in final], identify)
        self._known = known | {key: identity for key, identity in found.items() if identity}
        return {pid: identity for (pid, _), identity in self._known.items()}

    def _identify(self, reader: HostReader, pid: int, stat: ProcStat, siblings: list[int]) -> Identity | None:
        """Reads a process's user, job, pod and container. Returns None if it is hidden or is not the GPU's process."""
        roots, folder = reader.roots, process_folder(reader.roots.procfs, pid)
        uid = uid_of(folder)
        if uid is None or not is_gpu_process(roots.procfs, pid):
            return None
        facts = _path_facts(reader, pid, folder)
        # `job` and `pod` are empty if the process has none, and None if it has one whose name was not found.
        job = facts.slurm_job or (_job_behind_sluid(reader, pid, facts.sluid) if facts.sluid else "")
        pod = names.pod_names(roots, facts.pod_uid, facts.container_id) if facts.pod_uid else ("", "", "")
        namespace, pod_name, container = pod or ("", facts.pod_uid, facts.container_id[: names.SHORT_ID])
        if not facts.pod_uid and facts.container_id:
            container = names.container_name(roots, facts.container_id)
        labels = {
            "user": names.user_name(roots, uid) if self._user_names else "",
            "hpc_job": facts.sluid if job is None else job,
            "workload_namespace": namespace,
            "workload_pod": pod_name,
            "workload_container": container or names.apptainer_name(roots, pid),
        }
        owner = Owner(**{name: text[:LONGEST_NAME] for name, text in labels.items()})
        table = mounts.parse(text_or_empty(f"{folder}/mountinfo")).value or ()
        return Identity(
            owner,
            has_own_cgroup=facts != PathFacts(),
            launch=read_launch(roots.procfs, pid, stat, siblings),
            read_with=(stat.threads, len(siblings)),
            types_above_shm=frozenset(each.fstype for each in table if each.mountpoint in ("/", "/dev", "/dev/shm")),
            is_complete=pod is not None and job is not None,
        )


def _path_facts(reader: HostReader, pid: int, folder: str) -> PathFacts:
    """Returns the ids in a process's cgroup paths.

    A path that is seen from another cgroup namespace may lack its upper levels, so the full path of the cgroup's folder
    is then searched too.
    """
    paths = parse_membership(text_or_empty(f"{folder}/cgroup")).values()
    folders = CgroupFolders(reader.roots, pid, folder).levels("memory") if any(".." in path for path in paths) else None
    return parse_paths([*paths, *(folders or ())[:1]])


def _job_behind_sluid(reader: HostReader, pid: int, sluid: str) -> str | None:
    levels = CgroupFolders(reader.roots, pid).levels("") or ()
    folder = next((each for each in levels if os.path.basename(each) == sluid), None)
    return names.slurm_job_of(reader.roots, folder) if folder else None
