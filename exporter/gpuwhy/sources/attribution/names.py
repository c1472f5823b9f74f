"""Turns ids into the names that people use, from the files and process titles that the runtimes leave on the host."""

import glob
import json
import os
import pwd
import re
from typing import Any

from gpuwhy.sources.host_reader import Roots
from gpuwhy.sources.job.task import text_or_empty
from gpuwhy.sources.processes import ancestors, command_line_of, name_of

SHORT_ID = 12
_APPTAINER_TITLE = re.compile(r"(?:Apptainer|Singularity) (?:runtime parent(?:: ([^\0]+))?|instance: \S+ \[([^\0]+)\])")


def user_name(roots: Roots, uid: int) -> str:
    """Returns the user's name, or else the uid as text. This can block, since it may ask a directory service.

    When gpuwhy runs in a container, it can only read the host's /etc/passwd.
    """
    if roots.rootfs == "/":
        try:
            return pwd.getpwuid(uid).pw_name
        except (KeyError, OverflowError):
            return str(uid)
    entries = (line.split(":") for line in text_or_empty(f"{roots.rootfs}/etc/passwd").split("\n"))
    return next((entry[0] for entry in entries if entry[2:3] == [str(uid)]), str(uid))


def pod_names(roots: Roots, pod_uid: str, container_id: str) -> tuple[str, str, str] | None:
    """Returns the names of the namespace, the pod and the container, or None if the pod is not found.

    They come from the names of the kubelet's log files, which join them with `_`. None of them can hold that character.
    """
    logs = os.path.join(roots.rootfs, "var/log")
    for name in _entries(f"{logs}/containers") if container_id else ():
        if match := re.fullmatch(rf"([^_]+)_([^_]+)_([^_]+)-{container_id}\.log", name):
            pod, namespace, container = match.groups()
            return namespace, pod, container
    for name in _entries(f"{logs}/pods"):
        if match := re.fullmatch(rf"([^_]+)_([^_]+)_{pod_uid}", name):
            containers = _entries(f"{logs}/pods/{name}")
            namespace, pod = match.groups()
            return namespace, pod, containers[0] if len(containers) == 1 else container_id[:SHORT_ID]
    return None


def container_name(roots: Roots, container_id: str) -> str:
    """Returns Docker's or Podman's name for a container, which only root may read, or else its short id."""
    store = os.path.join(roots.rootfs, "var/lib")
    try:
        if docker := _json(f"{store}/docker/containers/{container_id}/config.v2.json"):
            return str(docker["Name"]).removeprefix("/")
        podman = _json(f"{store}/containers/storage/overlay-containers/containers.json") or ()
        return next((str(each["names"][0]) for each in podman if each["id"] == container_id), container_id[:SHORT_ID])
    except (LookupError, TypeError):
        return container_id[:SHORT_ID]


def apptainer_name(roots: Roots, pid: int) -> str:
    """Returns the Apptainer image or instance that a process runs in, or an empty string if there is none.

    Such a container has no cgroup of its own, so the name comes from the title of its starter process.
    """
    starters = (each for each in ancestors(roots.procfs, pid) if name_of(roots.procfs, each).startswith("starter"))
    for starter in starters:
        if title := _APPTAINER_TITLE.match(command_line_of(roots.procfs, starter)):
            return (title[1] or title[2] or "").strip() or "apptainer"
    return ""


def slurm_job_of(roots: Roots, job_folder: str) -> str | None:
    """Returns the id of the Slurm job that owns a cgroup folder, or None if no step's daemon is found in it.

    Each step's daemon has the title `slurmstepd: [JOB.STEP]`, and runs in a cgroup that the job cannot enter.
    """
    for path in glob.glob(f"{glob.escape(job_folder)}/step_*/slurm/cgroup.procs"):
        for pid in re.findall(r"\d{1,7}", text_or_empty(path), re.ASCII):
            if title := re.match(r"slurmstepd: \[(\d{1,10})\.", command_line_of(roots.procfs, int(pid)), re.ASCII):
                return title[1]
    return None


def _entries(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _json(path: str) -> Any:
    try:
        return json.loads(text_or_empty(path))
    except (ValueError, RecursionError):
        return None
