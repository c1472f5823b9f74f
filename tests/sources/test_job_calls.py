"""Waits that are told apart by their system call."""

import os
import re
import subprocess
import sys

import pytest

from gpuwhy.sources.job import calls, waits
from gpuwhy.sources.job.calls import numbered_calls
from gpuwhy.sources.job.descriptors import Descriptors
from gpuwhy.sources.job.pipes import Pipes
from gpuwhy.sources.job.task import read_stat, text_or_empty
from gpuwhy.sources.job.waits import read_wait
from tests.support.processes import Process, eventually
from tests.support.tools import tool

NUMBERS = {name: number for number, (name, _) in numbered_calls(os.uname().machine).items()}
SETUP_NUMBERS = {"x86_64": 206, "aarch64": 0}
PRELUDE = f"""
import ctypes, os, signal, socket, subprocess, sys, threading
def call(*words):
    result = ctypes.CDLL(None).syscall(*(ctypes.c_long(each) if type(each) is int else each for each in words))
    if result < 0: sys.exit("refused")
    return result
numbers, io_setup, io_uring_setup = {NUMBERS}, {SETUP_NUMBERS.get(os.uname().machine)}, 425
space = (ctypes.c_long * 32)()
"""
pytestmark = pytest.mark.skipif(not NUMBERS, reason="this architecture's calls are not known")


@pytest.mark.parametrize(("machine", "header"), [("x86_64", "asm/unistd_64.h"), ("aarch64", "asm-generic/unistd.h")])
def test_the_numbers_are_those_of_the_kernels_headers(machine, header):
    wanted = [f"-D__ARCH_WANT_{each}" for each in ("RENAMEAT", "NEW_STAT", "SYS_CLONE3")]
    command = [tool("cc"), "-E", "-dM", *wanted, "-include", header, "-"]
    result = subprocess.run(command, input="", capture_output=True, text=True)
    if result.returncode:
        pytest.skip(f"{header} is not installed")
    macros = dict(re.findall(r"#define (__NR\w+) (\w+)", result.stdout))
    theirs = {name.removeprefix("__NR_"): macros.get(value, value) for name, value in macros.items()}
    ours = {name: str(number) for number, (name, _) in numbered_calls(machine).items()}
    # Older headers lack the newest calls.
    assert {name: theirs.get(name, number if int(number) > 423 else None) for name, number in ours.items()} == ours
    names = {entry.partition(":")[0] for text in calls._TABLE.values() for entry in text.split()}
    assert names & theirs.keys() <= ours.keys()


def release(fifo):
    """Whoever waits to open it goes on, and whoever comes later finds nothing to wait for."""
    descriptor = os.open(fifo, os.O_RDWR)
    fifo.unlink()
    os.close(descriptor)


@pytest.mark.parametrize("has_function", [True, False])
@pytest.mark.parametrize(
    ("code", "state", "expected"),
    [
        ("call(io_setup, 1, space); call(numbers['io_getevents'], space[0], 1, 1, space, 0)", "S", "disk"),
        ("call(io_setup, 1, space); call(numbers['io_pgetevents'], space[0], 1, 1, space, 0, 0)", "S", "disk"),
        ("call(numbers['io_uring_enter'], call(io_uring_setup, 1, space), 0, 1, 1, 0, 0)", "S", "disk"),
        ("signal.pause()", "S", "sleep"),
        ("subprocess.run('cat', stdin=os.pipe()[0])", "S", "handoff"),
        ("os.read(os.pipe()[0], 1)", "S", "handoff"),
        ("os.read(os.openpty()[1], 1)", "S", "handoff"),
        ("socket.create_server(('127.0.0.1', 0)).accept()", "S", "requests"),
        ("own = socket.socket(socket.AF_UNIX); own.bind(''); own.listen(); own.accept()", "S", "handoff"),
        # The parent of a vfork waits until the child runs a program, and this child first waits for a pipe.
        (
            "os.posix_spawnp('true', ['true'], {}, file_actions=[(os.POSIX_SPAWN_OPEN, 0, 'fifo', os.O_RDONLY, 0)])",
            "D",
            "handoff",
        ),
    ],
)
def test_a_real_wait(tmp_path, cleanup, monkeypatch, has_function, code, state, expected):
    if not has_function:
        monkeypatch.setattr(
            waits, "text_or_empty", lambda path: "0" if path.endswith("/wchan") else text_or_empty(path)
        )
    os.mkfifo(tmp_path / "fifo")
    command = (sys.executable, "-c", f"{PRELUDE}print('ready', flush=True)\n{code}")
    job = cleanup.enter_context(Process(command, tmp_path / "log", cwd=tmp_path))
    cleanup.callback(release, tmp_path / "fifo")
    folder = f"/proc/{job.popen.pid}/task/{job.popen.pid}"

    def is_seen():
        if "refused" in job.log:
            pytest.skip("this kernel or sandbox refuses the call")
        assert "ready" in job.log
        assert read_stat(folder).state == state
        return read_wait(folder, state, Descriptors(Pipes("/proc", lambda _: []))) == (expected, None, None)

    eventually(is_seen, timeout=20)


@pytest.mark.parametrize(
    ("state", "function", "call", "arguments", "expected"),
    [
        ("D", "folio_wait_bit_common", "pread64", (3,), "read"),
        ("D", "folio_wait_bit_common", "pread64", (4,), "remote_read"),
        ("D", "balance_dirty_pages", "write", (4,), "remote_write"),
        ("D", "0", "write", (3,), "write"),
        ("D", "0", "fsync", (4,), "remote_write"),
        ("D", "__wait_on_buffer", "newfstatat", (4,), "read"),
        ("D", "0", "openat", (4, 1, os.O_RDONLY | os.O_CLOEXEC), "read"),
        ("D", "folio_wait_bit_common", "openat", (4, 1, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), "write"),
        ("D", "rq_qos_wait", "close", (4,), "write"),
        ("D", "0", "renameat", (), "write"),
        ("D", "0", "fallocate", (3,), "write"),
        ("D", "0", "sendfile", (3, 4), "remote_read"),
        ("D", "balance_dirty_pages", "sendfile", (3, 4), "write"),
        ("D", "rpc_wait_bit_killable", "close", (3,), "remote_write"),
        ("D", "nv_sleep", "ioctl", (4,), "handoff"),
        ("D", "folio_wait_bit_common", "ioctl", (4,), "read"),
        ("D", "0", "munmap", (), "handoff"),
        ("D", "0", "io_submit", (), "disk"),
        ("D", "0", "unknown", (), "disk"),
        ("D", "__refrigerator", "read", (3,), "stopped"),
        ("S", "0", "unknown", (), "hidden"),
        ("S", "fuse_dev_do_read", "read", (3,), "handoff"),
    ],
)
def test_a_made_up_wait(tree, state, function, call, arguments, expected):
    words = " ".join(map(hex, (*arguments, *[0] * 8)[:8]))
    files = {
        "wchan": function,
        "syscall": f"{9999 if call == 'unknown' else NUMBERS[call]} {words}",
        "fdinfo/3": "mnt_id:\t30",
        "fdinfo/4": "mnt_id:\t40",
        "mountinfo": "30 1 8:0 / / rw - ext4 /dev/sda rw\n40 30 0:9 / /data rw - nfs4 server:/data rw",
    }
    tree.write_all(files)
    mount = "/data" if expected.startswith("remote") and call != "close" else None
    assert read_wait(str(tree.root), state, Descriptors(Pipes("/proc", lambda _: []))) == (expected, mount, None)


@pytest.mark.parametrize(
    ("state", "function", "files"),
    [("R", "0", []), ("S", "futex_wait", ["wchan"]), ("S", "unix_stream_read", ["wchan"])],
)
def test_the_common_waits_cost_at_most_one_file(monkeypatch, state, function, files):
    read = []
    monkeypatch.setattr(waits, "text_or_empty", lambda path: read.append(os.path.basename(path)) or function)
    read_wait("task", state, None)
    assert read == files
