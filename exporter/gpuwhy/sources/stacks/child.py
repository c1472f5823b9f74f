"""Runs as a child process that takes one burst of stack samples from one job, and prints the result as JSON.

Its arguments are PY_SPY SECONDS RATE PROCFS PID [WORKER_PID]. It imports little, so that it starts fast.
"""

import json
import os
import resource
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial
from typing import Any

from gpuwhy.sources.stacks.frames import condense, own_package
from gpuwhy.sources.stacks.notebook import cell_in
from gpuwhy.sources.stacks.process import Process, start_ticks
from gpuwhy.sources.stacks.py_spy import PySpy, Thread
from gpuwhy.sources.stacks.source_file import source_lines

# These limits hold for this process, and for each py-spy that it starts.
_LIMITS = {
    resource.RLIMIT_DATA: 192 * 2**20,
    resource.RLIMIT_FSIZE: 32 * 2**20,
    resource.RLIMIT_CPU: 3,
    resource.RLIMIT_CORE: 0,
}


def main(program: str, seconds: str, rate: str, procfs: str, *pids: str) -> None:
    for kind, limit in _LIMITS.items():
        _, hard = resource.getrlimit(kind)
        allowed = limit if hard == resource.RLIM_INFINITY else min(limit, hard)
        resource.setrlimit(kind, (allowed, allowed))
    threading.Thread(target=_end_with_the_parent, daemon=True).start()
    found = {int(pid): _find(procfs, int(pid)) for pid in pids}
    bursts = {pid: {"trouble": each} for pid, each in found.items() if isinstance(each, str)}
    if isinstance(job := found[int(pids[0])], Process):
        spy_on = partial(PySpy, program, int(seconds), int(rate))
        bursts |= _sample(spy_on, job, [each for each in found.values() if isinstance(each, Process)])
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    print(json.dumps({"bursts": bursts, "cpu_seconds": sum(each.ru_utime + each.ru_stime for each in used)}))


def _end_with_the_parent() -> None:
    """Kills this process and its py-spy once the parent closes standard input, and so no longer wants an answer."""
    os.read(0, 1)
    os.killpg(os.getpid(), signal.SIGKILL)


def _find(procfs: str, pid: int) -> Process | str:
    """Returns the process, or the `StackFailure` value that says why it cannot be sampled."""
    try:
        if (started := start_ticks(procfs, pid)) is None:
            return "ended"
        # py-spy always reads /proc, where this pid may be another process than in `procfs`.
        return Process(pid) if start_ticks("/proc", pid) == started else "other_namespace"
    except PermissionError:
        return "denied"
    except (FileNotFoundError, ProcessLookupError):
        return "ended"


def _sample(
    spy_on: Callable[[Process, bool], PySpy], job: Process, processes: list[Process]
) -> dict[int, dict[str, Any]]:
    """Runs py-spy on all the processes at once, and returns the fields of each one's burst by pid.

    If it can, this runs py-spy as the job's user, and then becomes that user for good to read the source files.
    """
    as_owner = job.uid != 0 and _can_change_user()
    spies = {each: spy_on(each, as_owner) for each in processes}
    troubles = {each: spy.wait() for each, spy in spies.items()}
    # Under Yama, and in some containers, even a job's own user may not read it. Our own privileges are then tried.
    again = {each: spy_on(each, False) for each in processes if as_owner and troubles[each] == "denied"}
    troubles |= {each: spy.wait() for each, spy in again.items()}
    # The samples of a worker that has ended are still good. Those of a job that has ended are dropped, since there is
    # nothing left to fix.
    for each in processes:
        if (each is job or troubles[each]) and start_ticks("/proc", each.pid) is None:
            troubles[each] = "ended"
    if as_owner:  # Nothing may be imported from here on, since this user may be unable to read Python's own files.
        os.setgroups(job.groups)
        os.setgid(job.gid)
        os.setuid(job.uid)
    sampled = {each: spy.threads() for each, spy in (spies | again).items() if not troubles[each]}
    package = own_package(sampled.get(job, ()))
    return {
        each.pid: _burst(sampled[each], each, job, package) if each in sampled else {"trouble": troubles[each]}
        for each in processes
    }


def _can_change_user() -> bool:
    """Tells whether this process has CAP_KILL, CAP_SETGID and CAP_SETUID."""
    with open("/proc/self/status") as status:
        capabilities = next(int(line.split()[1], 16) for line in status if line.startswith("CapEff"))
    kill_setgid_setuid = 0b111 << 5
    return capabilities & kill_setgid_setuid == kill_setgid_setuid


def _burst(threads: list[Thread], process: Process, job: Process, package: str | None) -> dict[str, Any]:
    """Returns the fields of one process's `Burst`, with its thread ids translated to the host's."""
    tids = process.host_tids({each.tid for each in threads if each.tid})
    threads = [
        each._replace(tid=tids.get(each.tid), is_first=each.is_first or tids.get(each.tid) == process.pid)
        for each in threads
    ]
    fields = condense(threads, lambda file: cell_in(file, job) or (file, source_lines(file, job)), package)
    return fields | {"frameworks": process.frameworks} if fields["threads"] else {"trouble": "failed"}


if __name__ == "__main__":
    main(*sys.argv[1:])
