"""Finds the text of a notebook's cell, whose code has a file name but no file.

The name holds a hash of the text, and IPython keeps each text in its history:
https://ipython.readthedocs.io/en/stable/api/generated/IPython.core.history.html.
"""

import contextlib
import os
import re
import sqlite3
import struct
from functools import cache

from gpuwhy.sources.stacks.process import Process
from gpuwhy.sources.stacks.source_file import readable

_OF_A_CELL = re.compile(r".*/(?:ipykernel_\d+/|ipython-input-)(\d{1,10})\.py", re.DOTALL)
# All of a user's notebooks share one history.
_NEWEST = "SELECT line, source_raw FROM history WHERE length(source_raw) < 100000 ORDER BY rowid DESC LIMIT 2000"
_MOST_BYTES, _LARGEST_HISTORY_BYTES = 2**20, 48 * 2**20
_SEED, _FACTOR, _MASK = 0xC70F6907, 0x5BD1E995, 0xFFFFFFFF


@cache
def cell_in(file: str, owner: Process) -> tuple[str, list[str]] | None:
    """Returns the name that a traceback has for the cell, and its lines."""
    if not (name := _OF_A_CELL.fullmatch(file)):
        return None
    left = _MOST_BYTES
    for number, text in _history(owner):
        # The history drops the newlines at a cell's end.
        if any(murmur2(f"{text}{end}".encode(errors="replace")) == int(name[1]) for end in ("", "\n", "\n\n")):
            # IPython drops the blank lines at its start.
            return f"Cell In[{number}]", re.sub(r"\A(?:[ \t]*\n)+", "", text).split("\n")
        if (left := left - len(text)) < 0:
            break
    return None


@cache
def _history(owner: Process) -> list[tuple[int, str]]:
    """A copy is read, so that no lock of ours can hold the notebook up, and no other file is opened."""
    folder = owner.variable("IPYTHONDIR") or os.path.join(owner.variable("HOME"), ".ipython")
    with contextlib.suppress(OSError, ValueError, MemoryError, sqlite3.Error):
        handle = readable(os.path.join(folder, "profile_default/history.sqlite"), owner)
        with open(f"/proc/self/fd/{handle}", "rb") as file:
            data = file.read(_LARGEST_HISTORY_BYTES)
        history = sqlite3.connect(":memory:")
        history.deserialize(data)
        return [(at, it) for at, it in history.execute(_NEWEST) if isinstance(at, int) and isinstance(it, str)]
    return []


def murmur2(data: bytes) -> int:
    """ipykernel names a cell by this hash: https://en.wikipedia.org/wiki/MurmurHash."""
    whole, result = len(data) & ~3, _SEED ^ len(data)
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        mixed = word * _FACTOR & _MASK
        result = (result * _FACTOR ^ (mixed ^ mixed >> 24) * _FACTOR) & _MASK
    if tail := data[whole:]:
        result = (result ^ int.from_bytes(tail, "little")) * _FACTOR & _MASK
    result = (result ^ result >> 13) * _FACTOR & _MASK
    return result ^ result >> 15
