"""Lists the compute processes on a GPU.

The list is read as raw bytes, because early 535 drivers lengthen its entries without renaming the symbol. The calls are
described in https://docs.nvidia.com/deploy/nvml-api/group__nvmlDeviceQueries.html
"""

import ctypes
import struct
from functools import partial
from typing import Any

import pynvml

from gpuwhy.sources.nvml.calls import Calls

_SYMBOLS = ("nvmlDeviceGetComputeRunningProcesses_v3", "nvmlDeviceGetComputeRunningProcesses_v2")
_MPS_SYMBOLS = ("nvmlDeviceGetMPSComputeRunningProcesses_v3", "nvmlDeviceGetMPSComputeRunningProcesses_v2")
_ENTRY_BYTES = (24, 32)
_PID_AND_MEMORY = struct.Struct("I4xQ")
_MOST_ENTRIES = 1024
_HIGHEST_PID = 2**22

Processes = dict[int, int | None]
"""Maps each pid to the bytes of VRAM that it holds, or to None if the driver does not say."""


def read_processes(call: Calls, handle: Any) -> Processes | None:
    """Returns the processes on a GPU or MIG instance, or None if the driver does not list them.

    Under MPS the compute list may hold only the sleeping daemon, so the separate list of its clients is added.
    """
    processes = _read_list(call, handle, _SYMBOLS)
    if processes is None:
        return None
    clients = _read_list(call, handle, _MPS_SYMBOLS) or {}
    # A client that is in both lists holds its memory only once.
    return processes | {pid: memory for pid, memory in clients.items() if processes.get(pid) is None}


def _read_list(call: Calls, handle: Any, symbols: tuple[str, ...]) -> Processes | None:
    answer = call.first((partial(_list_processes, symbol) for symbol in symbols), handle)
    if answer is None:
        return None
    processes: Processes = {}
    for pid, memory in parse(*answer):
        # A process has an entry for each MIG instance that it uses. A pid of another namespace may read 0.
        if call.plausible("pid", pid, _HIGHEST_PID) is not None:
            so_far = processes.get(pid)
            is_known = memory < 2**50  # The driver marks an unknown size with a huge number.
            processes[pid] = memory + (so_far or 0) if is_known else so_far
    return processes


def _list_processes(symbol: str, handle: Any) -> tuple[bytes, int]:
    entries = ctypes.create_string_buffer(_MOST_ENTRIES * max(_ENTRY_BYTES))
    count = ctypes.c_uint(_MOST_ENTRIES)
    if status := pynvml._nvmlGetFunctionPointer(symbol)(handle, ctypes.byref(count), entries):
        raise pynvml.NVMLError(status)
    return entries.raw, min(count.value, _MOST_ENTRIES)


def parse(entries: bytes, count: int) -> list[tuple[int, int]]:
    """Returns the pid and the VRAM of each entry.

    It tries both entry lengths and takes the one that gives more valid pids. The wrong one garbles all but the first.
    """
    readings = [
        [_PID_AND_MEMORY.unpack_from(entries, index * length) for index in range(count)] for length in _ENTRY_BYTES
    ]
    return max(readings, key=lambda pairs: sum(0 < pid <= _HIGHEST_PID for pid, _ in pairs))
