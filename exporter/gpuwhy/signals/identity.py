"""Defines what counts as the same job, for verdicts, accounts, metrics and commands."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from gpuwhy.model.workload import Owner, Workload

# Kubernetes makes the random parts of names from these characters, so that they spell no words such as `small`.
_RANDOM = "[bcdfghjklmnpqrstvwxz2456789]"
# This matches what controllers append to the name of each rank's pod. The first line is for Kubeflow, KubeRay and
# SkyPilot, the second for StatefulSets, indexed Jobs and JobSets, and the third for Deployments. A longer number, or
# one with a leading zero, is a run's id or a date.
_RANK_SUFFIX = re.compile(
    rf"-(?:(?:master|worker|launcher|head)(?:-?\d+|-{_RANDOM}{{5}})?"
    rf"|(?:\d{{1,2}}-)?(?:(?:0|[1-9]\d?\d?)|(?:0|[1-9]\d{{0,3}})-{_RANDOM}{{5}})"
    rf"|[b-df-hj-np-tv-z2-9]{{8,10}}-{_RANDOM}{{5}})$"
)


@dataclass(frozen=True)
class JobId:
    """Two processes belong to one job if these are equal."""

    owner: str
    """The Slurm job, the pods' common name, the container or the user."""
    launch: str = ""
    """A user or a container can run many jobs. Without a scheduler, the launcher or the process tells them apart."""


UNNAMED = "unnamed"
"""A workload of which nothing is known gets this name."""


def _scheduled(owner: Owner) -> Iterator[str]:
    """Yields the owner's names under its schedulers: its Slurm job first, and then its pod."""
    if owner.hpc_job:
        yield f"slurm:{owner.hpc_job}"
    if owner.workload_namespace:
        yield f"pod:{owner.workload_namespace}/{_RANK_SUFFIX.sub('', owner.workload_pod)}"
    elif owner.workload_pod:
        yield f"pod:{owner.workload_pod}"


def workload_name(workload: Workload) -> str:
    """Returns the value of the `workload` label: the Slurm job, pod, container or user, whichever is known first."""
    if workload.slurm and workload.slurm.array_task:
        return f"slurm:{workload.slurm.array_task}"
    if scheduled := next(_scheduled(workload), None):
        return scheduled
    if workload.workload_container:
        return f"container:{workload.workload_container}"
    return f"user:{workload.user}" if workload.user else UNNAMED


def scheduler_id(workload: Workload) -> str:
    """Returns the id that `squeue` shows, or a pod's namespace and name without the rank, or else an empty string."""
    return workload_name(workload).partition(":")[2] if workload.hpc_job or workload.workload_pod else ""


def scheduler_names(workload: Workload) -> list[str]:
    """Returns all that a user may call a scheduler's job: its id, its number, its array or its pod."""
    array = workload.slurm.array_task.rpartition("_")[0] if workload.slurm else ""
    return list(filter(None, (scheduler_id(workload), workload.hpc_job, array, workload.workload_pod)))


def job_id(workload: Workload | None, pid: int, launch: str = "") -> JobId:
    """Returns the job of a process. `launch` is what it has in common with the other ranks, if it is one."""
    name = workload_name(workload) if workload else UNNAMED
    scheduled = workload and scheduled_job_id(name, workload.hpc_job)
    return scheduled or JobId(name, launch or f"process {pid}")


def scheduled_job_id(name: str, slurm_job: str) -> JobId | None:
    """Returns the job of a workload with this name, if a scheduler has named it. That job outlives its processes."""
    # The name of an array's task turns up later than its job number.
    return JobId(f"slurm:{slurm_job}") if slurm_job else JobId(name) if name.startswith("pod:") else None


def uses(running: Owner, allocation: Owner) -> bool:
    """Returns whether running processes belong to the job that a scheduler gave the GPU to, and to its pod if any."""
    is_same_job = not set(_scheduled(running)).isdisjoint(_scheduled(allocation))
    return is_same_job and allocation.workload_pod in ("", running.workload_pod)
