"""Runs one job under `gpuwhy run` on the made-up GPU, and reads the true share of each of its problems."""

import contextlib
import dataclasses
import os
import signal
import time
import timeit

from tests.planted.trial import Group, Ledger, made_up_gpu
from tests.support.processes import GPUWHY, children_of

START_SECONDS = 180
REPORT_SECONDS = 60
# What `pace` measures on the machine for which the jobs were sized.
DESIGN_SECONDS = 0.0142


def pace():
    """Gives how much slower this machine is than that one. Kernels scale with it, so that host work keeps its share."""
    seconds = min(
        timeit.repeat("sorted(n * n % 1009 for n in range(50_000))", timer=time.thread_time, number=1, repeat=50)
    )
    return min(max(seconds / DESIGN_SECONDS, 0.5), 2)


def first_launch(busy_file, process):
    """It polls often, since the GPU should list the job from its first kernel on."""
    deadline = time.monotonic() + START_SECONDS
    while not (ledger := Ledger.read(busy_file)).pid:
        assert not process.has_ended, process.log[-2000:]
        assert time.monotonic() < deadline, "it launched no kernel"
        time.sleep(0.02)
    return ledger


def kill_with_workers(pid):
    """Lightning would catch a gentler signal, and go on for a while."""
    for each in (pid, *children_of(pid)):
        with contextlib.suppress(ProcessLookupError):
            os.kill(each, signal.SIGKILL)


def run_trial(job, set_name, folder, python, library, environment, seconds, log_file, report):
    """Gives the truth. Without a path for the `report`, the job runs without gpuwhy."""
    script, planted = job.copy(set_name, folder / "project")
    gpus, busy_file, made_up = made_up_gpu(job, folder, library)
    environment = environment | made_up | {"MADE_UP_LOADER_SECTION": str(job.loader_section)}
    command = (python, script.name)
    if report:
        command = (*GPUWHY, "run", "--record", report.with_suffix(".gpuwhy"), "--report", report, "--", *command)
    with Group(command, log_file, environment, cwd=script.parent, process_group=0) as process:
        pid = first_launch(busy_file, process).pid
        gpus.set(0, pids=pid)
        try:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                time.sleep(0.2)
                assert not process.has_ended, process.log[-2000:]
        finally:
            if not process.has_ended:
                kill_with_workers(pid)
        ledger, now = Ledger.read(busy_file), time.monotonic()
        gpus.set(0, pids="")
        process.popen.wait(REPORT_SECONDS)
        assert not report or report.exists(), process.log[-2000:]
    held, idle = now - ledger.first_launch, ledger.idle_by_section(now)
    problems = [
        dataclasses.asdict(each) | {"share": idle[job.sections[each.name]] / held, "lines": planted[each.name]}
        for each in job.problems
    ]
    truth = {"job": job.name, "wait": job.wait, "kernel_ms": job.kernel_ms, "held_seconds": held}
    return truth | {"other_idle": idle[0] / held, "problems": problems}
