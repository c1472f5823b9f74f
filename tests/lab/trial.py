"""Runs one scenario against the real exporter, and notes what it said."""

import contextlib
import itertools
import json
import os
import time

from tests.lab import baselines
from tests.lab.rig import Rig
from tests.nvml_double import H100, NvmlDouble
from tests.support.confined import NOBODY, as_user
from tests.support.processes import GPUWHY, Exporter, Process, eventually

NOTE = "Made-up GPU: a lab job reports its steps to the NVML stand-in. The host's readings are real."
GRACE_SECONDS = 10
HOLD_SECONDS = 4


def run_trial(scenario, folder, device, library, python, window, recording=None):
    """One result for each job."""
    start_up = max(job.settings.get("start_up_ms", 0) for job in scenario.jobs) / 1000
    with contextlib.ExitStack() as stack:
        rigs = [Rig(stack, folder, device, python, f"job{index}") for index in range(len(scenario.jobs))]
        idle = [
            H100
            | {
                "utilization": 100,
                "pids": "",
                "busy_file": rig.busy_file,
                "work_file": rig.work_file if scenario.has_ranks else None,
            }
            | job.gpu
            for rig, job in zip(rigs, scenario.jobs, strict=True)
        ]
        gpus = NvmlDouble(library, folder / "nvml.state", *idle)
        pids = [
            rig.start(job.settings, job.then, gpus.environment) for rig, job in zip(rigs, scenario.jobs, strict=True)
        ]
        config = folder / "gpuwhy.yml"
        config.write_text("storage: {exclude_devices: 'z?ram.*'}\nthresholds: {hang_after: 4s}")
        draft = folder / "out" / "recording"
        draft.parent.mkdir(exist_ok=True)
        os.chmod(draft.parent, 0o777)
        reports_to = f"--client.socket={draft.parent}/client.sock"
        command = (*as_user(NOBODY, visible=[folder]), *GPUWHY) if scenario.unprivileged else GPUWHY
        flags = (f"--window={window}s", f"--config.file={config}")
        exporter = stack.enter_context(
            Exporter(folder / "exporter.log", *flags, reports_to, command=command, environment=gpus.environment)
        )
        if recording:
            stack.callback(lambda: draft.exists() and recording.write_bytes(draft.read_bytes()) and draft.unlink())
            record = (*command, "record", draft, "--duration=5m", f"--note={NOTE}", *flags)
            stack.enter_context(Process(record, folder / "record.log", gpus.environment))
        for index, rig in enumerate(rigs):
            rig.wait_until_running()
            gpus.set(index, pids="" if start_up else pids[index])
        # A job with a start-up comes to its GPU at the onset. Any other has its first verdict by then.
        early = () if start_up else ("idle", "unknown", "starting")
        eventually(
            lambda: sum(gpu["cause"] not in early for gpu in _diagnosis(exporter)) == len(rigs), timeout=window + 30
        )

        onset = time.monotonic()
        for index, (rig, job) in enumerate(zip(rigs, scenario.jobs, strict=True)):
            gpus.set(index, pids=pids[index], **job.made_up)
            rig.onset(job.faults)
        timeline = _follow(exporter, [job.cause for job in scenario.jobs], onset + start_up, window)
        scrape = exporter.scrape()
        return [
            {
                "scenario": scenario.name,
                "gpu": index,
                "true_cause": job.cause,
                "true_duty": round(rig.true_duty(min(window, 20)), 3),
                **_score([(at, gpus[index]) for at, gpus in timeline], job, window),
                "fixed_thresholds": baselines.fixed_thresholds(scrape, index),
                "host_pressure": baselines.host_pressure(scrape, index),
                "verdict": timeline[-1][1][index],
            }
            for index, (rig, job) in enumerate(zip(rigs, scenario.jobs, strict=True))
        ]


def _diagnosis(exporter):
    return json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]


def _follow(exporter, true_causes, onset, window):
    """Until the right causes have held for a while in a window that lies wholly after the onset, or time is up."""
    timeline = []
    while True:
        time.sleep(0.5)
        now = time.monotonic() - onset
        timeline.append((now, _diagnosis(exporter)))
        recent = [[gpu["cause"] for gpu in gpus] for at, gpus in timeline if at >= now - HOLD_SECONDS]
        settled = now >= window + HOLD_SECONDS and all(causes == true_causes for causes in recent)
        if settled or now >= window + GRACE_SECONDS + HOLD_SECONDS:
            return timeline


def _score(verdicts, job, window):
    """A healthy job must never get a cause. A faulted one must get its own in time, keep it, and get no wrong pattern.

    Times count from the job's first step after the onset. Before that step, no job may get a cause.
    """
    causes = [(at, gpu["cause"]) for at, gpu in verdicts]
    said, pattern = [cause for cause, _ in itertools.groupby(cause for _, cause in causes)], verdicts[-1][1]["pattern"]
    harmless = ("none", "unknown", *(("idle", "starting") if "start_up_ms" in job.settings else ()))
    false = [cause for at, cause in causes if cause not in harmless and (job.cause == "none" or at < 0)]
    since = min(at for at, _ in itertools.takewhile(lambda each: each[1] == said[-1], reversed(causes)))
    right = not false and said[-1] == job.cause and (job.cause == "none" or since <= window + GRACE_SECONDS)
    return {
        "said": said,
        "named": (false or said)[-1],
        "pattern": pattern,
        "right": right and (job.patterns is None or pattern in (*job.patterns, None)),
        "seconds": None if job.cause == "none" else round(since, 1),
    }
