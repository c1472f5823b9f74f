"""Runs one job to its end under `gpuwhy run`, on the made-up GPU."""

import json
import re
import shutil
import time
from pathlib import Path
from types import SimpleNamespace

from tests.planted.mixed.trial import first_launch
from tests.planted.trial import Group, made_up_gpu
from tests.support.processes import GPUWHY, eventually, is_running

PHASES = ("starting", "training", "evaluating", "saving", "other")


def run_trial(source, folder, python, library, environment, repaired):
    """Gives the truth. The report is `folder/report.json`. A job states its `KERNEL_MS` for each linear layer."""
    folder.mkdir()
    shutil.copy(source, folder / "train.py")
    shutil.copy(Path(__file__).with_name("truth.py"), folder)
    kernel_ms = re.search(r"^KERNEL_MS = ([\d.]+)", source.read_text(), re.MULTILINE)[1]
    gpus, busy_file, made_up = made_up_gpu(SimpleNamespace(kernel_ms=kernel_ms, wait="sleep"), folder, library)
    environment = environment | made_up | {"TRUTH_FILE": "truth.json", "REPAIRED": "1" * repaired}
    command = (*GPUWHY, "run", "--report=report.json", "--", python, "train.py")
    with Group(command, folder / "log", environment, cwd=folder, process_group=0) as process:
        ledger = first_launch(busy_file, process)
        gpus.set(0, pids=ledger.pid)
        eventually(lambda: not is_running(ledger.pid), 300)
        ended = time.monotonic()
        gpus.set(0, pids="")
        assert process.popen.wait(60) == 0, process.log[-2000:]
    return timed(json.loads((folder / "truth.json").read_text()), ledger.first_launch, ended)


def timed(truth, began, ended):
    """All before the end of the first step is start-up. The pace is that of the whole run after it."""
    (first, _), (last, _) = truth["steps"][0], truth["steps"][-1]
    seconds = dict.fromkeys(PHASES, 0) | {"starting": first - began, "training": last - first, "other": ended - last}
    pauses = [each for each in truth["pauses"] if each[1] >= first]
    for name, start, end in pauses:
        seconds[name] += end - start
        seconds["training" if start < last else "other"] -= end - start
    samples, until = sum(each for _, each in truth["steps"]), max([last, *(end for *_, end in pauses)])
    work = samples - truth["steps"][0][1] or len(truth["steps"]) - 1
    shares = {name: each / (ended - began) for name, each in seconds.items()}
    return {"steps": len(truth["steps"]), "samples": samples, "phases": shares, "pace": work / (until - first)}
