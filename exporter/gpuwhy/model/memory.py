"""Defines the readings of the host's RAM, swap and paging."""

from dataclasses import dataclass, field
from typing import Annotated

from gpuwhy.model.metric import Breakdown, Counter, Gauge, Record


@dataclass(frozen=True, kw_only=True)
class Memory(Record):
    memory_size_bytes: Annotated[int | None, Gauge("Usable RAM.")] = None
    memory_available_bytes: Annotated[int | None, Gauge("RAM that can be had without swapping.")] = None
    memory_cached_bytes: Annotated[int | None, Gauge("Page cache, including shared memory.")] = None
    memory_shared_bytes: Annotated[int | None, Gauge("Shared memory and tmpfs, which cannot be dropped.")] = None
    memory_dirty_bytes: Annotated[int | None, Gauge("Page cache that waits to be written.")] = None
    swap_size_bytes: Annotated[int | None, Gauge("Swap space; 0 without swap.")] = None
    swap_used_bytes: Annotated[int | None, Gauge("Swap space in use.")] = None


@dataclass(frozen=True, kw_only=True)
class Paging(Record):
    swap_bytes_total: Annotated[
        Breakdown, Counter("Bytes swapped `in` and `out`, including those of zswap.", by="direction")
    ] = field(default_factory=dict)
    memory_reclaimed_bytes_total: Annotated[
        Breakdown,
        Counter("Memory reclaimed in the `background` or by a waiting task (`direct`), host-wide.", by="mode"),
    ] = field(default_factory=dict)
    memory_allocation_stalls_total: Annotated[
        int | None, Counter("Times a task had to reclaim memory before it could allocate.")
    ] = None
    memory_refaults_total: Annotated[int | None, Counter("Evicted pages that were needed again.")] = None
    memory_major_faults_total: Annotated[int | None, Counter("Page faults that needed I/O.")] = None
    memory_oom_kills_total: Annotated[int | None, Counter("Processes killed for lack of memory.")] = None
