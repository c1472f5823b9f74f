"""Reads the CPU times from /proc/stat: https://man7.org/linux/man-pages/man5/proc_stat.5.html"""

import os
import re

from gpuwhy.model.cpu import CpuTimes
from gpuwhy.sources.host_reader import HostReader, read_text
from gpuwhy.sources.parsing import Parsed, parse_table

# The two guest columns that follow are left out, because the kernel already counts them in user and nice.
MODES = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
# After a virtual machine is migrated, its steal time can underflow, which adds 580 years for each core affected.
_IMPOSSIBLE_STEAL_SECONDS = 1e10
_LINE = re.compile(r"cpu(\d{0,6})((?: +\d{1,18}){8})(?:\s|$)", re.ASCII)


def read(reader: HostReader) -> CpuTimes:
    path = f"{reader.roots.procfs}/stat"
    return reader.accept(path, parse(read_text(path), os.sysconf("SC_CLK_TCK")))


def parse(text: str, ticks_per_second: int) -> Parsed[CpuTimes]:
    tasks, skipped = parse_table(text, ("procs_",))
    seconds, per_core, cores = {}, {}, 0
    for line in text.split("\n"):
        if not line.startswith("cpu"):
            continue
        cores += not line.startswith("cpu ")
        if (match := _LINE.match(line)) is None:
            skipped.append(line)
            continue
        core, columns = match.groups()  # The line that sums all cores has no number.
        ticks = list(map(int, columns.split()))
        steal = ticks[-1]
        if steal > _IMPOSSIBLE_STEAL_SECONDS * ticks_per_second:
            ticks.pop()
        if core:
            total, idle, iowait = sum(ticks), ticks[3], ticks[4]
            per_core[int(core)] = ((total - idle - iowait) / ticks_per_second, total / ticks_per_second)
        else:
            seconds = {mode: value / ticks_per_second for mode, value in zip(MODES, ticks, strict=False)}
    if not seconds:
        return Parsed(None)
    times = CpuTimes(
        seconds_total=seconds,
        cores=cores or None,
        runnable_tasks=tasks.get("procs_running"),
        blocked_tasks=tasks.get("procs_blocked"),
        per_core=per_core,
    )
    return Parsed(times, skipped)
