"""The process list, read as raw bytes: early 535 drivers lengthen its entries without renaming the symbol."""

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
_ROOM = 1024
_HIGHEST_PID = 2**22

Processes = dict[int, int | None]
"""VRAM by pid."""


def read_processes(call: Calls, handle: Any) -> Processes | None:
    """Under MPS the compute list may hold only the sleeping daemon, and its clients are in a list of their own."""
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
            processes[pid] = memory + (processes.get(pid) or 0) if memory < 2**50 else processes.get(pid)
    return processes


def _list_processes(symbol: str, handle: Any) -> tuple[bytes, int]:
    entries, count = ctypes.create_string_buffer(_ROOM * max(_ENTRY_BYTES)), ctypes.c_uint(_ROOM)
    if status := pynvml._nvmlGetFunctionPointer(symbol)(handle, ctypes.byref(count), entries):
        raise pynvml.NVMLError(status)
    return entries.raw, min(count.value, _ROOM)


def parse(entries: bytes, count: int) -> list[tuple[int, int]]:
    """At the wrong length, later entries give no valid pids."""
    readings = [
        [_PID_AND_MEMORY.unpack_from(entries, index * length) for index in range(count)] for length in _ENTRY_BYTES
    ]
    return max(readings, key=lambda pairs: sum(0 < pid <= _HIGHEST_PID for pid, _ in pairs))
