"""Runs one job of tests/gpu_runs, writes a folder like the ones there, and checks the verdicts against its label."""

import contextlib
import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.gpu_runs import FOLDER
from tests.hardware import checks, stacks
from tests.hardware.job_rig import ROOT, JobRig, NotRunError, need_packages
from tests.hardware.job_trace import JobTrace
from tests.hardware.raw_nvml import NOBODY, RawGpu
from tests.nvml_double import IDLE_H200, NvmlDouble
from tests.nvml_double.traces import run_trace
from tests.support import confined
from tests.support.processes import GPUWHY, Exporter, Process

_USERS = ("root", "unprivileged")
_FILES = (*(f"{user}.gpuwhy" for user in _USERS), "stacks.txt.gz", "raw.json.gz", "run.json")
_LONGEST_OVERRUN = 60


def run(job, arguments, report, uuid):
    print(f"Running {job.name}", flush=True)
    try:
        with contextlib.ExitStack() as stack:
            recorded = JobRun(job, arguments, report, uuid, stack).record()
            _diagnose(job, arguments.job_seconds, report, uuid)
        report["jobs"].append(_judge(job, arguments.out / job.name, recorded, report, uuid))
    except NotRunError as reason:
        report["checks"].append(checks.check(f"{job.name} runs", str(reason), None, None))
    except Exception as error:  # the other jobs are still worth running
        report["checks"].append(checks.check(f"{job.name} runs", repr(error), None, False))


def _diagnose(job, seconds, report, uuid):
    """It comes after the recordings, so that they hold neither its load nor the paths of this machine."""
    if job.function:
        command = (*GPUWHY, "diagnose", "--json", "--no-collector.client", f"--duration={seconds}s")
        gpus = json.loads(subprocess.check_output(command, timeout=seconds + 120))["gpus"]
        found = next(gpu for gpu in gpus if gpu["uuid"] == uuid)
        report["checks"] += [
            *checks.against_label(job, "stacks", found, os.geteuid() == 0),
            checks.planted_line(job, found),
        ]


def _judge(job, folder, recorded, report, uuid):
    def of_the_gpu(diagnosis):
        return next((gpu for gpu in diagnosis["gpus"] if gpu["uuid"] == uuid), {})

    found = {"served": of_the_gpu(recorded["served"])}
    for user in _USERS:
        if (file := folder / f"{user}.gpuwhy").exists():
            command = (*GPUWHY, "diagnose", "--json", "--from", file)
            found[user] = of_the_gpu(json.loads(subprocess.check_output(command, timeout=120)))
    for source, gpu in found.items():
        is_privileged = source != "unprivileged" and os.geteuid() == 0
        report["checks"] += checks.against_label(job, source, gpu, is_privileged)
    rate = recorded["steps_per_second"]
    twin_rate = next((each["steps a second"] for each in report["jobs"] if each["job"] == job.twin), None)
    return {
        "job": job.name,
        "label": job.cause,
        **{source: gpu.get("cause") for source, gpu in found.items()},
        "steps a second": rate,
        "twin": job.twin or None,
        "twin's steps a second": twin_rate,
        "twin's speed-up": twin_rate / rate if twin_rate and rate else None,
    }


def _as_nobody():
    """The words before a command. confined.as_user gives the same, but needs pytest, which a GPU machine may lack."""
    needed = json.dumps([[sys.base_prefix, sys.prefix, str(ROOT)], None])
    user = (f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups", "--no-new-privs")
    return ("unshare", "--mount", sys.executable, confined.__file__, needed, shutil.which("setpriv"), *user)


class JobRun:
    def __init__(self, job, arguments, report, uuid, stack):
        self._job, self._arguments, self._report, self._uuid, self._stack = job, arguments, report, uuid, stack
        self._seconds, self._is_made_up = arguments.job_seconds, report["stand_in"]
        self._out = arguments.out / job.name
        self._socket = f"@gpuwhy-hardware-{os.getpid()}-job"
        # Not /tmp, which may be a tmpfs: a checkpoint there would never be a write to storage.
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuwhy-", dir="/var/tmp")))
        self._scratch.chmod(0o755)

    def record(self):
        for name in _FILES:  # an earlier run's files must not pass for this one's
            (self._out / name).unlink(missing_ok=True)
        rig = self._prepare()
        double = NvmlDouble("", Path(os.environ["NVML_DOUBLE_STATE"]), IDLE_H200) if self._is_made_up else None
        # As in production, the exporter is there before the job, and so sees its start.
        flags = (f"--window={min(2 * self._seconds, 30)}s", f"--client.socket={self._socket}-served")
        exporter = self._stack.enter_context(Exporter(self._scratch / "exporter.log", *flags))
        pids = rig.start()
        if double:
            double.play(0, run_trace(self._job.name), seconds=300 + self._seconds, pids=pids)
        rig.wait_for_first_steps()
        rig.take_the_cpu()

        started = time.monotonic()
        watchers = self._start_recorders() | self._start_py_spy(pids[0])
        raw = JobTrace(RawGpu(self._uuid), pids[0]).sample_for(self._seconds)
        for watcher in watchers.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                watcher.popen.wait(_LONGEST_OVERRUN)
        served = json.loads(exporter.fetch("/api/v1/diagnosis")[2])
        rig.check_alive()

        steps = [round(at - started, 3) for at in rig.steps() if at >= started]
        rate = (len(steps) - 1) / (steps[-1] - steps[0]) if len(set(steps)) > 1 else 0.0
        label = {"made_up": True} if self._is_made_up else {}
        recorded = label | {"pid": pids[0], "steps_per_second": round(rate, 3), "steps": steps, "served": served}
        self._out.mkdir(exist_ok=True)
        (self._out / "run.json").write_text(json.dumps(recorded))
        (self._out / "raw.json.gz").write_bytes(gzip.compress(json.dumps(label | raw).encode()))
        for name, watcher in watchers.items():
            self._keep(name, watcher)
        return recorded

    def _prepare(self):
        python, script = self._arguments.python, self._arguments.jobs
        if script == FOLDER / "jobs.py":
            need_packages(python, self._job.kind, on_gpu=not self._is_made_up)
        environment = {"GPUWHY_SOCKET": self._socket}
        if self._is_made_up:  # the library marks it as a GPU's process
            environment |= {"LAB_REHEARSAL": "1", "LD_PRELOAD": "libnvidia-ml.so.1"}
        # py-spy names a file by its package, and the recorded stacks say only jobs.py.
        script = shutil.copy(script, self._scratch)
        rig = JobRig(self._stack, self._scratch, self._job, (python, script), environment)
        rig.prepare()
        return rig

    def _start_recorders(self):
        """Only one process can have the job's reports, and the first recording is the one that is replayed most."""
        if os.geteuid() != 0:
            self._not_run("root.gpuwhy", "it needs root")
            users = {"unprivileged": ()}
        elif not (shutil.which("unshare") and shutil.which("setpriv")):
            self._not_run("unprivileged.gpuwhy", "it needs unshare and setpriv")
            users = {"root": ()}
        else:
            users = {"root": (), "unprivileged": _as_nobody()}
        (folder := self._scratch / "watched").mkdir()
        folder.chmod(0o1777)
        note = f"{'Made-up GPU, from the stand-in' if self._is_made_up else 'Real GPU'}: {self._job.name}"
        recorders = {}
        for user, before in users.items():
            socket, name = self._socket + f"-{user}" * bool(recorders), f"{user}.gpuwhy"
            flags = (f"--duration={self._seconds}s", f"--note={note}", f"--client.socket={socket}")
            recorders[name] = self._watch(name, (*before, *GPUWHY, "record", folder / name, *flags))
        return recorders

    def _start_py_spy(self, pid):
        if not (py_spy := stacks.find_py_spy(self._arguments.python)):
            self._not_run("stacks.txt", "py-spy is not installed")
            return {}
        command = stacks.command(py_spy, pid, self._seconds, self._scratch / "watched/stacks.txt")
        return {"stacks.txt": self._watch("stacks.txt", command)}

    def _watch(self, name, command):
        return self._stack.enter_context(Process(command, self._scratch / f"{name}.log"))

    def _keep(self, name, watcher):
        file, is_stacks = self._scratch / "watched" / name, name == "stacks.txt"
        if watcher.popen.returncode != 0 or not file.exists():
            # py-spy may be denied, or older than the job's Python, and neither is a fault of gpuwhy.
            last_words = " ".join(watcher.log.split())[-300:]
            outcome = None if is_stacks else False
            self._report["checks"].append(checks.check(f"{self._job.name}: {name}", last_words, None, outcome))
        elif is_stacks:
            text = stacks.stripped(file.read_text(errors="replace"))
            (self._out / "stacks.txt.gz").write_bytes(gzip.compress(text.encode()))
        else:
            shutil.copyfile(file, self._out / name)

    def _not_run(self, what, reason):
        self._report["checks"].append(checks.check(f"{self._job.name}: {what}", reason, None, None))
