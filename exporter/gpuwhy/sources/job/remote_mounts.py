"""Finds the remote mount that an open file is on, without asking the file system itself, which may not answer.

A descriptor's mnt_id (https://man7.org/linux/man-pages/man5/proc_pid_fdinfo.5.html)
is the first field of its mount's line in mountinfo (https://man7.org/linux/man-pages/man5/proc_pid_mountinfo.5.html).
"""

import math
import re
import time

from gpuwhy.model.storage import is_remote
from gpuwhy.sources import mounts
from gpuwhy.sources.job.task import text_or_empty

_MOUNT_ID = re.compile(r"^mnt_id:\s*(\d+)", re.ASCII | re.MULTILINE)
# The cache expires, because the kernel gives an unmounted file system's id to the next mount.
_KEPT_SECONDS = 30.0


class RemoteMounts:
    """Caches mount points by id. Ids are unique across namespaces, so all processes of a job share one cache."""

    def __init__(self) -> None:
        self._points: dict[str, str | None] = {}
        self._cleared_at = -math.inf

    def point_of(self, folder: str, descriptor: int) -> str | None:
        """Returns the mount point of a descriptor's file, or None if that mount is local or unknown."""
        found = _MOUNT_ID.search(text_or_empty(f"{folder}/fdinfo/{descriptor}"))
        if found is None:
            return None
        if time.monotonic() - self._cleared_at >= _KEPT_SECONDS:
            self._points, self._cleared_at = {}, time.monotonic()
        mount_id = found[1]
        if mount_id not in self._points and (table := mounts.parse(text_or_empty(f"{folder}/mountinfo")).value):
            # Some mounts are in no table, such as that of a memfd. They too are looked for only once.
            self._points[mount_id] = None
            self._points |= {each.mount_id: each.mountpoint if is_remote(each.fstype) else None for each in table}
        return self._points.get(mount_id)
