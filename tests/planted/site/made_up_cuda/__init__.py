"""A made-up GPU. Frameworks compute on the CPU, while their calls queue made-up work and wait for it."""

import builtins
import ctypes
import os
from typing import NamedTuple

from made_up_cuda import stream

KERNEL_SECONDS = float(os.environ["MADE_UP_KERNEL_MS"]) / 1000


class Plan(NamedTuple):
    """What a `stream.Call` does before it calls the real function with these arguments."""

    arguments: tuple
    keywords: dict
    kernels: int = 0
    seconds_each: float = KERNEL_SECONDS
    waits: bool = False
    seconds_after_waiting: float = 0


def own_file(variable):
    """The ranks of a node each have a GPU of their own."""
    return os.environ[variable].replace("LOCAL_RANK", os.environ.get("MADE_UP_GPU", os.environ.get("LOCAL_RANK", "0")))


def attach(queue_seconds):
    """A launch blocks while more than `queue_seconds` of work is queued."""
    # Outside the host's PID namespace, gpuwhy looks for a process that has loaded a GPU library.
    ctypes.CDLL("libnvidia-ml.so.1")
    stream.attach(own_file("MADE_UP_BUSY_FILE"), queue_seconds, os.environ["MADE_UP_WAIT"] == "sleep")
    # The copy of a job that is run names it without an import.
    builtins.section = stream.Section
