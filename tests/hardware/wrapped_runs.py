"""Runs one job of wrapped.tsv under `gpuwhy run`, and holds its report against its label and its own steps."""

import contextlib
import gzip
import json
import os
import re
import shutil
import tempfile
import time
from pathlib import Path

from tests.gpu_runs import FOLDER
from tests.hardware import checks
from tests.hardware.job_rig import JobRig, NotRunError, need_packages
from tests.hardware.job_trace import JobTrace
from tests.hardware.raw_nvml import RawGpu
from tests.nvml_double import IDLE_H200, NvmlDouble
from tests.nvml_double.traces import run_trace
from tests.support.processes import GPUWHY, children_of, command_of

_PYTHONS_FOLDER = re.compile(r"""(?<![\w.])/[\w./-]*?(?=/lib/python3)""")
_NOISE = 1.1


def run(job, arguments, report, uuid):
    print(f"Running {job.name}", flush=True)
    try:
        with contextlib.ExitStack() as stack:
            steps = _record(job, arguments, report["stand_in"], uuid, stack)
        account = json.loads((arguments.out / job.name / "report.json").read_text())["jobs"][0]
        report["jobs"].append(_judge(job, account, steps, report))
    except NotRunError as reason:
        report["checks"].append(checks.check(f"{job.name} runs", str(reason), None, None))
    except Exception as error:  # the other jobs are still worth running
        report["checks"].append(checks.check(f"{job.name} runs", repr(error), None, False))


def _record(job, arguments, is_made_up, uuid, stack):
    """Gives the time of each step."""
    scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuwhy-", dir="/var/tmp")))
    need_packages(arguments.python, job.kind, on_gpu=not is_made_up)
    script = shutil.copy(FOLDER / job.script, scratch)
    environment = {"LAB_REHEARSAL": "1"} if is_made_up else {}
    wrapper = (*GPUWHY, "run", f"--report={scratch}/report.json", f"--record={scratch}/run.gpuwhy", "--")
    rig = JobRig(stack, scratch, job, (arguments.python, script), environment)
    rig.prepare()
    (pid,) = rig.start(wrapper)
    rig.wait_for_first_steps()
    pid = next(each for each in children_of(pid) if command_of(each)[1] == script)
    if is_made_up:
        NvmlDouble("", Path(os.environ["NVML_DOUBLE_STATE"]), IDLE_H200).play(0, run_trace("cifar"), 300, pids=[pid])
    started = time.monotonic()
    raw = JobTrace(RawGpu(uuid), pid).sample_for(arguments.job_seconds)
    rig.check_alive()
    output = rig.interrupt()

    def portable(text):
        return _PYTHONS_FOLDER.sub("/usr", text.replace(str(scratch), "/job"))

    (out := arguments.out / job.name).mkdir(exist_ok=True)
    label, steps = {"made_up": True} if is_made_up else {}, [round(at - started, 3) for at in rig.steps()]
    recording = portable(gzip.decompress((scratch / "run.gpuwhy").read_bytes()).decode())
    (out / "run.gpuwhy").write_bytes(gzip.compress(recording.encode()))
    (out / "raw.json.gz").write_bytes(gzip.compress(json.dumps(label | raw).encode()))
    (out / "run.json").write_text(json.dumps(label | {"pid": pid, "steps": steps}))
    (out / "report.json").write_text(portable((scratch / "report.json").read_text()))
    (out / "report.txt").write_text(portable(output[output.rfind("\nJob ") + 1 :]))
    return steps


def _judge(job, account, steps, report):
    first = next(iter(account["findings"]), {"cause": "none", "code": []})
    found = [*checks.against_label(job, "run", first, is_privileged=True)]
    if job.function:
        found.append(checks.planted_line(job, first | {"blind_spots": []}))
    if job.kind not in ("jax_mlp", "ranks"):
        # The signal may fall between the optimizer's step and the job's note of it.
        found.append(checks.close(f"{job.name}: steps", account["counts"].get("steps"), len(steps), 1))
    timed = [each for each in steps if each >= 0]
    rate = (len(timed) - 1) / (timed[-1] - timed[0]) if len(timed) > 1 else 0
    twin_rate = next((each["steps a second"] for each in report["jobs"] if each["job"] == job.twin), None)
    speedup, limit = twin_rate and rate and twin_rate / rate, first.get("speedup_limit")
    if speedup and limit:
        found.append(checks.check(f"{job.name}: the speed-up limit holds", limit, speedup, speedup <= _NOISE * limit))
    report["checks"] += found
    return {
        "job": job.name,
        "label": job.cause,
        "run": first["cause"],
        "steps a second": rate,
        "twin": job.twin or None,
        "twin's steps a second": twin_rate,
        "twin's speed-up": speedup,
    }
