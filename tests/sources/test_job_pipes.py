"""Real pipelines, whose far end waits in a known way."""

import os
import signal
import socket
import sys

import pytest

from gpuwhy.sources.job.tree import ProcessTree
from gpuwhy.sources.processes import ProcessTable
from tests.support.processes import Process, eventually
from tests.support.stepped import reader_of

FETCHES = f"{sys.executable} -c \"import socket; socket.create_connection(('127.0.0.1', PORT)).recv(1)\""
READS = "import os; print(os.getpid(), flush=True); os.popen(os.environ['OTHER']).read()"
FROM_STDIN = "import os, sys; print(os.getpid(), flush=True); sys.stdin.read()"
WRITES = "import os; print(os.getpid(), flush=True); os.popen(os.environ['OTHER'], 'w').write('x' * 2**20)"


@pytest.mark.parametrize(
    ("command", "code", "other", "wait", "program"),
    [
        ("JOB", READS, FETCHES, "socket", "python"),
        ("JOB", READS, f"{FETCHES} | cat", "socket", "python"),
        ("JOB", WRITES, FETCHES, "socket", "python"),
        (f"{FETCHES} | JOB", FROM_STDIN, "", "socket", "python"),
        ("JOB", READS, "sleep 60", "handoff", "sleep"),
    ],
    ids=["reads from a download", "through a filter", "writes to an upload", "reads its input", "a helper that sleeps"],
)
def test_a_wait_on_a_pipe_is_followed_to_its_other_end(cleanup, tmp_path, command, code, other, wait, program):
    port = str(cleanup.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1])
    command = command.replace("JOB", f'{sys.executable} -c "$CODE"').replace("PORT", port)
    environment = {"CODE": code, "OTHER": other.replace("PORT", port)}
    job = cleanup.enter_context(Process(("sh", "-c", command), tmp_path / "log", environment, process_group=0))
    cleanup.callback(os.killpg, job.popen.pid, signal.SIGKILL)
    pid = eventually(lambda: int(job.log or 0))
    tree, table = ProcessTree(reader_of("").roots, pid, from_driver=False), ProcessTable("/proc")

    def seen():
        tree.sample(table, ())
        (main,) = (each for each in tree.flush().threads if each.tid == pid)
        return list(main.waits) == [wait] and (main.piped_to or "").startswith(program)

    eventually(seen)
