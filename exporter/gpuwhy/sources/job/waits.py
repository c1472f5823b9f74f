"""What a sleeping thread waits for, from its state, its kernel function and its system call."""

import os
import re
from functools import lru_cache

from gpuwhy.model.job import Wait
from gpuwhy.sources.job.descriptors import Descriptors
from gpuwhy.sources.job.task import quiet_text

# Kernel function names are internals, so they are matched loosely. The first match wins.
_FUNCTIONS = (
    (Wait.REMOTE_READ, r"request_wait_answer|fuse_|rpc_wait|nfs|ptlrpc|cl_sync_io|ldlm|osc_|ceph_|cifs_|cxiWait"),
    (Wait.RECLAIM, r"reclaim|shrink_|over_high|congestion_wait|compact"),
    (Wait.WRITE, r"balance_dirty|writeback|jbd2|xlog_|wb_wait"),
    (Wait.LOCK, r"futex|rwsem|mutex|os_acquire|uvm_|flock|locks_|semtimedop"),
    (Wait.SLEEP, r"nanosleep|sigtimedwait|sigsuspend|pause"),
    (Wait.REQUESTS, r"inet_csk_accept"),
    (Wait.HANDOFF, r"pipe_|unix_|do_wait|eventfd|tty"),
    (Wait.POLL, r"poll|select"),
    (Wait.SOCKET, r"wait_woken|sk_wait|sk_stream|tcp_|inet_"),
)
# On one descriptor, writing, poll, select, epoll.
_CALL_KINDS = ("descriptor", "write", "poll", "select", "epoll")
_CALL_NUMBERS = {
    "x86_64": (
        (0, 19, 42, 44, 45, 46, 47),
        (1, 18, 20, 26, 74, 75, 162, 277, 296, 306),
        (7, 271),
        (23, 270),
        (232, 281, 441),
    ),
    "aarch64": ((63, 65, 203, 206, 207, 211, 212), (64, 66, 68, 70, 81, 82, 83, 84, 227, 267), (73,), (72,), (22, 441)),
}
_CALLS = {
    number: kind
    for kind, numbers in zip(_CALL_KINDS, _CALL_NUMBERS.get(os.uname().machine, ()), strict=False)
    for number in numbers
}


def read_wait(folder: str, state: str, descriptors: Descriptors) -> Wait | None:
    """None if the thread does not sleep, or woke before it could be asked."""
    if state in "Tt":
        return Wait.STOPPED
    if state not in "SDI":
        return None
    function = by_function(quiet_text(f"{folder}/wchan"))
    if state == "S" and function in (Wait.LOCK, Wait.SLEEP, Wait.HANDOFF, Wait.REQUESTS):
        return function
    text = quiet_text(f"{folder}/syscall")
    call, arguments = parse_call(text)
    if function is Wait.REMOTE_READ:
        return Wait.REMOTE_WRITE if call == "write" else function
    if state != "S":
        if function in (Wait.RECLAIM, Wait.WRITE, Wait.LOCK):
            return function
        return Wait.WRITE if call == "write" else Wait.READ if arguments else Wait.DISK
    if text.startswith("running"):
        return None
    if call:
        return descriptors.wait_in(call, arguments)
    return function or (Wait.HANDOFF if text else Wait.HIDDEN)


@lru_cache(maxsize=512)
def by_function(name: str) -> Wait | None:
    return next((wait for wait, pattern in _FUNCTIONS if re.search(pattern, name)), None)


def parse_call(text: str) -> tuple[str | None, list[int]]:
    """The kind of system call, and its arguments. A page fault has the number -1."""
    if not re.fullmatch(r"-?\d{1,9}( 0x[0-9a-f]{1,16})+\n?", text, re.ASCII):
        return None, []
    number, *arguments = text.split()
    return _CALLS.get(int(number)) if len(arguments) > 3 else None, [int(word, 16) for word in arguments]
