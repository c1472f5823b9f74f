"""A real process whose first thread has ended while another works on."""

import os
import signal
import sys
from pathlib import Path

import pytest

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.workload import Owner
from gpuwhy.sources.attribution.launch import Launch
from gpuwhy.sources.attribution.owners import Identity, Owners
from gpuwhy.sources.attribution.usage import read_usage
from gpuwhy.sources.host_reader import Roots
from gpuwhy.sources.job.cgroup import read_cgroup
from gpuwhy.sources.job.task import read_stat
from gpuwhy.sources.job.tree import ProcessTree
from gpuwhy.sources.processes import ProcessTable
from tests.support.processes import Process, eventually
from tests.support.stepped import reader_of

JOB = """
import ctypes, mmap, signal, socket, sys, threading, time
library = open(sys.argv[1], "r+b")
mapped = mmap.mmap(library.fileno(), 0)
listener = socket.create_server(("127.0.0.1", 0))
client = socket.create_connection(listener.getsockname(), timeout=0.05)
def work():
    print(threading.get_native_id(), flush=True)
    while True:
        until = time.thread_time() + 0.005
        while time.thread_time() < until: pass
        try: client.recv(1)
        except TimeoutError: pass
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
threading.Thread(target=work).start()
signal.sigwait([signal.SIGUSR1])
ctypes.CDLL(None).pthread_exit(0)
"""


@pytest.fixture
def job(cleanup, tmp_path):
    (tmp_path / "libcuda.so").write_text("stand-in")
    command = (sys.executable, "-c", JOB, tmp_path / "libcuda.so")
    job = cleanup.enter_context(Process(command, tmp_path / "log", {"RANK": "0", "MASTER_PORT": "1"}))
    eventually(lambda: job.log)
    return job


def end_leader(job):
    job.popen.send_signal(signal.SIGUSR1)
    eventually(lambda: read_stat(f"/proc/{job.popen.pid}").state == "Z")


def reading(tree):
    for _ in range(3):
        tree.sample(ProcessTable("/proc"), ())
    return tree.flush()


@pytest.mark.parametrize("is_watched_before", [False, True])
def test_the_job_is_seen_through_its_live_thread_until_that_ends(job, is_watched_before):
    pid, worker = job.popen.pid, int(job.log)
    name, cgroup = read_stat(f"/proc/{pid}").name, read_cgroup(Roots(), pid)
    watched = ProcessTree(Roots(), pid, from_driver=True)
    watched.sample(ProcessTable("/proc"), ())
    end_leader(job)
    tree = watched if is_watched_before else ProcessTree(Roots(), pid, from_driver=True)
    first = reading(tree)
    assert (first.visible, first.name) == (True, name)
    assert pid not in [thread.tid for thread in first.threads]
    assert first.network["sent"] > 0
    limits = [
        each and (each.memory and each.memory.bytes, each.quota and each.quota.cores) for each in (first.cgroup, cgroup)
    ]
    assert limits[0] == limits[1]
    eventually(lambda: [(each.tid, "socket" in each.waits) for each in reading(tree).threads] == [(worker, True)])
    job.popen.kill()
    eventually(lambda: not reading(tree).visible)


def test_in_another_pid_namespace_its_owner_is_named(job, tmp_path):
    pid = job.popen.pid
    end_leader(job)
    # Without the kernel's threads, as another PID namespace shows it.
    (tmp_path / "proc").mkdir()
    (tmp_path / f"proc/{pid}").symlink_to(f"/proc/{pid}")
    reader = reader_of(tmp_path)
    identity = Owners().of(reader, {pid: read_stat(f"/proc/{pid}")}, user_names=True)[pid]
    assert identity.owner.user
    assert identity.launch.key.startswith("ranks")
    assert ProcessTree(reader.roots, pid, from_driver=True).is_visible


@pytest.mark.skipif(not Path("/dev/shm").is_dir(), reason="there is no /dev/shm")
def test_its_shared_memory_is_measured(job):
    end_leader(job)
    identity = Identity(
        Owner(), has_own_cgroup=False, launch=Launch(), read_with=(1, 1), types_above_shm=frozenset(), is_complete=True
    )
    usage = read_usage(Roots(), Gpu(gpu=0, uuid="u", answered=True), [job.popen.pid], {}, identity)
    expected = os.statvfs("/dev/shm")
    assert usage.shm_size_bytes == expected.f_blocks * expected.f_frsize
