"""What a cgroup's path tells. Runtimes add levels above and below, so each pattern may stand anywhere."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_SLURM_JOB = re.compile(r"(?:/slurm[^/]*/uid_\d+|slurmstepd\.scope)/job_(\d{1,10})(?:/|$)", re.ASCII)
# From Slurm 26.05. No job id can be computed from it.
_SLUID = re.compile(r"slurmstepd\.scope/(s[0-9A-HJKMNP-TV-Z]{13})(?:/|$)")
# A static pod's uid has no dashes, and systemd turns dashes into underscores.
_POD = re.compile(r"[/-]pod([0-9a-f]{8}(?:[-_]?[0-9a-f]{4}){3}[-_]?[0-9a-f]{12})(?:[./:]|$)")
_CONTAINER = re.compile(r"(?<!conmon)[/:-]([0-9a-f]{64})(?=\.scope|/|$)")


@dataclass(frozen=True)
class PathFacts:
    slurm_job: str = ""
    sluid: str = ""
    pod_uid: str = ""
    container_id: str = ""


def parse_paths(paths: Iterable[str]) -> PathFacts:
    """Under v1, only some controllers have the job's path. Of nested containers, the innermost counts."""
    paths = list(paths)

    def last(pattern: re.Pattern[str]) -> str:
        found: list[str] = max((pattern.findall(path) for path in paths), key=len, default=[])
        return found[-1] if found else ""

    return PathFacts(last(_SLURM_JOB), last(_SLUID), last(_POD).replace("_", "-"), last(_CONTAINER))
