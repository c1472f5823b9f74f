"""A run's window with its stacks, which py-spy took beside the recording. Without times, they cover all of it."""

import gzip
import math
import re
import sys
from collections import Counter, defaultdict
from dataclasses import replace
from functools import cache

from gpuwhy.model.stacks import Burst, Stacks
from gpuwhy.model.window import History, Sample, SourceState
from gpuwhy.sampling.stack_watcher import samples_of
from gpuwhy.sources.stacks.frames import condense
from gpuwhy.sources.stacks.py_spy import Thread
from tests.gpu_runs import FOLDER
from tests.support.replays import window_at

_LINE = re.compile(r'((?:process \d+:"python";)+)thread \((\d+)\)(?:: ([^;]*))?;?(.*) (\d+)')
_FRAME = re.compile(r"(.*) \((.*?)(?::(\d+))?\)")


@cache
def with_stacks(run, user="root"):
    window, source = window_at(run.recording(user), 600, math.inf), (FOLDER / "jobs.py").read_text().splitlines()
    processes = defaultdict(lambda: defaultdict(Counter))
    for line in gzip.decompress((FOLDER / run.name / "stacks.txt.gz").read_bytes()).decode().splitlines():
        if found := _LINE.fullmatch(line):
            pids = [int(each) for each in re.findall(r"\d+", found[1])]
            stack = tuple(_frame(*each.groups()) for each in map(_FRAME.fullmatch, found[4].split(";")) if each)
            processes[pids[0], pids[-1]][int(found[2]), found[3] == "MainThread"][stack] += int(found[5])
    bursts = []
    for (job, pid), threads in processes.items():
        fields = condense(
            [Thread(*key, [*stacks.elements()]) for key, stacks in threads.items()], lambda file: (file, source)
        )
        fields["threads"] = [each | {"order": []} for each in fields["threads"]]
        bursts.append(Burst(job=job, pid=pid, seconds=window.now, **samples_of(fields)))
    history = History(name="stacks", state=SourceState.OK, samples=(Sample(window.now, Stacks(bursts=tuple(bursts))),))
    return replace(window, histories={**window.histories, Stacks: history})


def _frame(function, file, line):
    """The folders of the libraries were cut off when the stacks were saved."""
    is_standard = file.partition("/")[0].removesuffix(".py") in sys.stdlib_module_names
    folder = "/lib/python3.12/" if is_standard else "/site-packages/" if "/" in file else ""
    return folder + file, int(line or 0), function
