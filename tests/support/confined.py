"""Runs a command as another user, or in namespaces as in a container. As a script, it is the step inside them."""

import ctypes
import json
import os
import sys
from pathlib import Path

NOBODY = 65534
_BIND_ALL = 0x5000


def as_user(uid, capabilities=(), visible=(), host_at=None):
    """The words before the command. With `host_at`, it gets a container's namespaces and the host's / there."""
    from tests.support.tools import ROOT, need_root, tool

    need_root("changing the user")
    added = "".join(f",+{name.lower().removeprefix('cap_')}" for name in capabilities)
    sets = [f"--{each}=-all{added}" for each in ("inh-caps", "ambient-caps", "bounding-set")]
    namespaces = ("--mount", *(("--net", "--uts", "--ipc", "--cgroup") if host_at else ()))
    needed = [sys.base_prefix, sys.prefix, ROOT, *visible]
    inside = (sys.executable, __file__, json.dumps([list(map(str, needed)), host_at and str(host_at)]))
    user = (f"--reuid={uid}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs")
    return (tool("unshare"), *namespaces, *inside, tool("setpriv"), *user, *sets)


def _mount(source, target, kind="", flags=0, options=""):
    words = [os.fsencode(each) for each in (source, target, kind, options)]
    if ctypes.CDLL(None, use_errno=True).mount(*words[:3], flags, words[3]):
        raise OSError(ctypes.get_errno(), f"cannot mount {target}")


def _open_the_way(paths):
    """Python or the checkout may lie in root's home. In this namespace only, an open folder takes its place."""
    handles = {path: os.open(path, os.O_PATH) for path in sorted(Path(each).resolve() for each in paths)}
    for path, handle in handles.items():
        while closed := [each for each in reversed(path.parents) if each.exists() and not each.stat().st_mode & 1]:
            _mount("tmpfs", closed[0], "tmpfs", options="mode=755")
        if not path.exists():
            path.mkdir(parents=True)
            _mount(f"/proc/self/fd/{handle}", path, flags=_BIND_ALL)


if __name__ == "__main__":
    needed, host_at = json.loads(sys.argv[1])
    os.umask(0o022)
    for folder in needed[3:]:
        os.chmod(folder, os.stat(folder).st_mode | 0o055)
    _open_the_way(needed)
    if host_at:
        _mount("/", host_at, flags=_BIND_ALL)
        _mount("sysfs", "/sys", "sysfs")
    os.execv(sys.argv[2], sys.argv[2:])
