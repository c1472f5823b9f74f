"""Finds a process's cgroup folders under v1, v2 or both, also from inside another cgroup namespace.

/proc/PID/cgroup is described in https://man7.org/linux/man-pages/man7/cgroups.7.html,
and its paths with `..` in https://man7.org/linux/man-pages/man7/cgroup_namespaces.7.html.
"""

import functools
import glob
import os

from gpuwhy.sources.host_reader import Roots
from gpuwhy.sources.job.task import text_or_empty

# A container's own cgroup lies at most this many levels below the root, even under kind (Kubernetes in Docker).
_DEEPEST_ANCESTOR = 5
_ancestors: dict[tuple[str, int], str] = {}
"""This caches the folder that a path's leading `..` parts lead to, by mount and by their number. It never changes."""


def parse_membership(text: str) -> dict[str, str]:
    """Parses /proc/PID/cgroup into each hierarchy's path, keyed by its controllers. The v2 hierarchy's key is empty."""
    # A path may itself hold colons.
    lines = [line.split(":", 2) for line in text.split("\n")]
    return {line[1]: line[2] for line in lines if len(line) == 3 and "\0" not in "".join(line)}


class CgroupFolders:
    def __init__(self, roots: Roots, pid: int, folder: str | None = None) -> None:
        """Pass a live thread's /proc `folder` if the leader has ended, since v1 shows a zombie in the root cgroup."""
        self._pid = pid
        self._paths = parse_membership(text_or_empty(f"{folder or f'{roots.procfs}/{pid}'}/cgroup"))
        self._base = f"{roots.sysfs}/fs/cgroup"

    def levels(self, controller: str) -> list[str] | None:
        """Returns the process's cgroup folder for a controller and then its ancestors, or None if it cannot be found.

        The host's root is left out, since it has no limits. A controller that is in no v1 hierarchy, or an empty name,
        selects the v2 hierarchy.
        """
        if not self._paths:
            return None
        names = next((names for names in self._paths if controller in names.split(",")), "")
        # v1 has a folder for each hierarchy. v2 is the base folder, or `unified` on a host that has both.
        is_v2 = os.path.exists(f"{self._base}/cgroup.controllers")
        v2_mount = self._base if is_v2 else f"{self._base}/unified"
        mount = f"{self._base}/{names}" if names else v2_mount
        parts = [part for part in self._paths.get(names, "").split("/") if part]
        if climbs := parts.count(".."):
            tail = parts[climbs:]
            ancestor = None if ".." in tail else self._ancestor(mount, climbs, "/".join(tail))
            if ancestor is None:
                return None
            parts = [*filter(None, ancestor.split("/")), *tail]
        below = ["/".join((mount, *parts[:depth])) for depth in range(len(parts), 0, -1)]
        if not _is_a_container_root(mount):
            return below
        # Without a cgroup namespace, the path is still the host's.
        return [*filter(os.path.isdir, below), mount]

    def _ancestor(self, mount: str, climbs: int, tail: str) -> str | None:
        """Returns the folder, relative to `mount`, that the leading `..` parts of a cgroup path lead to.

        Such a path is relative to our own cgroup namespace, whose place in the mount is unknown. So this searches for
        the folder below which `tail` lists the process.
        """

        def lists_process(ancestor: str) -> bool:
            return str(self._pid) in text_or_empty(f"{mount}/{ancestor}/{tail}/cgroup.procs").split()

        if (mount, climbs) in _ancestors:
            return _ancestors[mount, climbs]
        for depth in range(_DEEPEST_ANCESTOR + 1):
            for ancestor in glob.glob("*/" * depth, root_dir=mount) if depth else [""]:
                if lists_process(ancestor):
                    _ancestors[mount, climbs] = ancestor
                    return ancestor
        return None


@functools.cache
def _is_a_container_root(mount: str) -> bool:
    """Tells whether the cgroup that is mounted as the root is a container's own, and so may have limits.

    The host's true root has no `cgroup.type` under v2, and is alone in having `release_agent` under v1.
    """
    has_type, has_tasks, has_agent = (
        os.path.exists(f"{mount}/{it}") for it in ("cgroup.type", "tasks", "release_agent")
    )
    return has_type or (has_tasks and not has_agent)
