"""Real threads, blocked in known ways, as the real kernel shows them."""

import os
import select
import socket
import threading
import time

import pytest

from gpuwhy.sources.job import waits
from gpuwhy.sources.job.descriptors import Descriptors
from gpuwhy.sources.job.pipes import Pipes
from gpuwhy.sources.job.task import is_gpu_process, parse_stat, read_stat, text_or_empty
from gpuwhy.sources.job.waits import read_wait
from tests.support.processes import eventually

SELF = f"/proc/{os.getpid()}"


def with_epoll(file):
    with select.epoll() as poller:
        poller.register(file, select.EPOLLIN)
        poller.poll()


def with_timeout(connection):
    connection.settimeout(100)
    connection.recv(1)


@pytest.mark.parametrize("has_function", [True, False])
@pytest.mark.parametrize(
    ("block", "expected"),
    [
        (lambda ends: ends["client"].recv(1), "socket"),
        (lambda ends: with_timeout(ends["client"]), "socket"),
        (lambda ends: select.select([ends["client"]], [], []), "socket"),
        (lambda ends: with_epoll(ends["client"]), "socket"),
        (lambda ends: ends["accepted"].recv(1), "requests"),
        (lambda ends: with_epoll(ends["listener"]), "requests"),
        # These hold the same connections, and wait on none of them.
        (lambda ends: ends["unix"].recv(1), "handoff"),
        (lambda ends: with_timeout(ends["unix"]), "handoff"),
        (lambda ends: ends["event"].wait(), "lock"),
        (lambda ends: [time.sleep(0.5) for _ in iter(ends["event"].is_set, True)], "sleep"),
    ],
)
def test_what_a_thread_waits_for(monkeypatch, has_function, block, expected):
    if not has_function:
        monkeypatch.setattr(
            waits, "text_or_empty", lambda path: "0" if path.endswith("/wchan") else text_or_empty(path)
        )
    listener = socket.create_server(("127.0.0.1", 0))
    ends = {"listener": listener, "client": socket.create_connection(listener.getsockname())}
    ends["accepted"] = listener.accept()[0]
    ends["unix"], ends["unix_peer"] = socket.socketpair()
    event = threading.Event()
    thread = threading.Thread(target=block, args=(ends | {"event": event},), daemon=True)
    thread.start()
    folder, descriptors = f"{SELF}/task/{thread.native_id}", Descriptors(Pipes("/proc", lambda _: []))

    def seen():
        time.sleep(0.05)  # until then it may only be waiting for Python's own lock
        return read_wait(folder, read_stat(folder).state, descriptors)

    try:
        eventually(lambda: seen() == seen() == (expected, None, None), timeout=20)
    finally:
        event.set()
        for end in ends.values():
            end.shutdown(socket.SHUT_RDWR) if end is not ends["accepted"] else None
        thread.join(10)
        for end in ends.values():
            end.close()


@pytest.mark.parametrize(
    ("state", "function", "call", "expected"),
    [
        ("D", "folio_wait_bit_common", "-1 0x7ffd 0x55d0", "read"),
        ("D", "balance_dirty_pages", None, "write"),
        ("D", "rpc_wait_bit_killable", None, "remote_read"),
        ("S", "request_wait_answer", None, "remote_read"),
        ("D", "mem_cgroup_handle_over_high", None, "reclaim"),
        ("D", "os_acquire_rwlock_write", None, "lock"),
        ("D", "0", None, "disk"),
        ("S", "read_events", None, "disk"),
        ("D", "0", "257 0x1 0x2", "disk"),
        ("S", "0", None, "hidden"),
        ("S", "do_sys_poll", None, "poll"),
        ("S", "0", "running", None),
        ("R", "0", None, None),
    ],
)
def test_waits_that_cannot_be_brought_about_here(tree, state, function, call, expected):
    tree.write_all({"task/wchan": function} | ({"task/syscall": call} if call else {}))
    assert read_wait(f"{tree.root}/task", state, None) == (expected and (expected, None, None))


def test_a_name_cannot_forge_the_fields_after_it():
    stat = parse_stat("7 (a) R 1 (b\n) S 5" + " 0" * 5 + " 11 0 12 0" + " 0" * 8 + " 99 0")
    assert (stat.name, stat.state, stat.parent, stat.minor_faults, stat.major_faults) == ("a) R 1 (b\n", "S", 5, 11, 12)


def test_in_another_pid_namespace_a_stranger_with_the_same_number_is_not_the_job(tree):
    tree.write_all({"proc/2/comm": "bash", "proc/7/maps": "/usr/lib/libc.so.6", "proc/8/maps": "/usr/lib/libcuda.so.1"})
    assert [is_gpu_process(f"{tree.root}/proc", pid) for pid in (7, 8)] == [False, True]
    tree.write("proc/2/comm", "kthreadd")
    assert is_gpu_process(f"{tree.root}/proc", 7)
