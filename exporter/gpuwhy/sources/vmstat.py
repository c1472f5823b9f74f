"""Reads the counters of swapping, reclaim and page faults from /proc/vmstat.

They are listed in https://man7.org/linux/man-pages/man5/proc_vmstat.5.html
"""

import os

from gpuwhy.model.memory import Paging
from gpuwhy.sources.host_reader import HostReader, read_text
from gpuwhy.sources.parsing import Parsed, parse_table

_WANTED = ("pswp", "zswpin", "zswpout", "pgsteal_", "allocstall", "workingset_refault", "pgmajfault", "oom_kill")


def read(reader: HostReader) -> Paging:
    path = f"{reader.roots.procfs}/vmstat"
    return reader.accept(path, parse(read_text(path), os.sysconf("SC_PAGE_SIZE")))


def parse(text: str, page_bytes: int) -> Parsed[Paging]:
    table, skipped = parse_table(text, _WANTED)
    if not table:
        return Parsed(None)

    def in_bytes(names: dict[str, str]) -> dict[str, float]:
        return {key: table[name] * page_bytes for key, name in names.items() if name in table}

    def summed(prefix: str) -> int | None:
        """Sums a counter that newer kernels split by zone or by kind of page.

        It returns None if a part is garbled, because a partial sum would look like a reset.
        """
        parts = [value for name, value in table.items() if name.startswith(prefix)]
        return sum(parts) if parts and not any(line.startswith(prefix) for line in skipped) else None

    # A page that zswap keeps compressed in RAM never reaches the device, which is all that `pswp` counts.
    swapped, compressed = (in_bytes({"in": f"{each}in", "out": f"{each}out"}) for each in ("pswp", "zswp"))
    is_garbled = any(line.startswith("zswp") for line in skipped)
    paging = Paging(
        swap_bytes_total={} if is_garbled else {way: each + compressed.get(way, 0) for way, each in swapped.items()},
        memory_reclaimed_bytes_total=in_bytes({"background": "pgsteal_kswapd", "direct": "pgsteal_direct"}),
        memory_allocation_stalls_total=summed("allocstall"),
        memory_refaults_total=summed("workingset_refault"),
        memory_major_faults_total=table.get("pgmajfault"),
        memory_oom_kills_total=table.get("oom_kill"),
    )
    return Parsed(paging, skipped)
