"""A cgroup of the lab's own for one job, under v1 or v2."""

import contextlib
import os
from pathlib import Path

from tests.support.processes import eventually

_BASE = Path("/sys/fs/cgroup")
_IS_V2 = (_BASE / "cgroup.controllers").exists()


class JobCgroup:
    def __init__(self, name, stack, controllers=("cpu", "blkio", "memory", "freezer")):
        if _IS_V2:
            self._folders = {"unified": _BASE / name}
        else:
            # Below the lab's own, so that the limits on the lab hold for its jobs too.
            lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
            own = {
                each.removeprefix("name=") or "unified": path.lstrip("/")
                for _, names, path in lines
                for each in names.split(",")
            }
            wanted = [each for each in (*controllers, "unified") if each in own]
            self._folders = {each: _BASE / each / own[each] / name for each in wanted}
        for folder in self._folders.values():
            folder.mkdir()
            stack.callback(eventually, lambda folder=folder: self._remove(folder))

    @staticmethod
    def _remove(folder):
        for child in filter(Path.is_dir, folder.iterdir()):
            JobCgroup._remove(child)
        for pid in (folder / "cgroup.procs").read_text().split():
            with contextlib.suppress(ProcessLookupError):
                os.kill(int(pid), 9)
        folder.rmdir()
        return True

    def join(self, pid=0):
        for folder in self._folders.values():
            (folder / "cgroup.procs").write_text(str(pid))

    def _write(self, v1, v2):
        file, value = v2 if _IS_V2 else v1
        (self._folders["unified" if _IS_V2 else file.partition(".")[0]] / file).write_text(str(value))

    def set_quota(self, cores):
        self._write(("cpu.cfs_quota_us", round(cores * 1e5)), ("cpu.max", f"{round(cores * 1e5)} 100000"))

    def set_shares(self, shares):
        self._write(("cpu.shares", shares), ("cpu.weight", max(round(shares / 10.24), 1)))

    def set_frozen(self, is_frozen):
        self._write(("freezer.state", "FROZEN" if is_frozen else "THAWED"), ("cgroup.freeze", int(is_frozen)))

    def set_memory_limit(self, mebibytes):
        self._write(("memory.limit_in_bytes", mebibytes * 2**20), ("memory.max", mebibytes * 2**20))

    def memory_mebibytes(self):
        file = (
            self._folders["unified"] / "memory.current" if _IS_V2 else self._folders["memory"] / "memory.usage_in_bytes"
        )
        return int(file.read_text()) >> 20

    def set_io_limit(self, device, operation, unit, per_second):
        number = f"{os.major(os.stat(device).st_rdev)}:{os.minor(os.stat(device).st_rdev)}"
        self._write(
            (f"blkio.throttle.{operation}_{unit}_device", f"{number} {per_second}"),
            ("io.max", f"{number} {operation[0]}{unit}={per_second}"),
        )

    def thread_ids(self):
        file = self._folders["unified"] / "cgroup.threads" if _IS_V2 else self._folders["cpu"] / "tasks"
        return [int(tid) for tid in file.read_text().split()]
