"""Every check that needs a real GPU, unattended. It writes a report and raw traces, and exits 1 if a check fails."""

import argparse
import json
import os
import re
import shutil
import signal
import sys
import time
from pathlib import Path

from tests.gpu_runs import FOLDER, RUNS, WRAPPED
from tests.hardware import checks, harmless, job_runs, loads, plan, wrapped_runs
from tests.hardware.raw_nvml import first_visible_gpu
from tests.hardware.report import markdown


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.hardware", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("hardware-report"))
    parser.add_argument("--python", default="python3", help="a Python that has PyTorch with CUDA (default: python3)")
    parser.add_argument("--only", default="", metavar="REGEX", help="the loads and jobs to run; a job brings its twin")
    parser.add_argument("--list", action="store_true", help="name what would run, with the expected time")
    parser.add_argument("--seconds", type=float, default=15, help="for each load")
    parser.add_argument("--job-seconds", type=int, default=15, help="for each job, from its third step; at least 5")
    parser.add_argument("--peak-tflops", type=float, help="dense BF16 peak, for a GPU that is not known")
    parser.add_argument("--workload", help="a command to run in place of workload.py")
    parser.add_argument("--jobs", type=Path, default=FOLDER / "jobs.py", help="a script to run in place of jobs.py")
    arguments = parser.parse_args()
    try:
        arguments.names = plan.chosen(arguments.only)
    except re.error as error:
        parser.error(f"--only is no regular expression: {error}")
    if not arguments.names:
        parser.error("--only matches no load and no job; --list names them")
    if arguments.job_seconds < 5:
        parser.error("--job-seconds must be at least 5, the shortest recording")
    return arguments


def save(report, folder):
    (folder / "report.json").write_text(json.dumps(report, indent=1))
    (folder / "report.md").write_text(markdown(report))


def run(arguments, report):
    uuid, name, driver = first_visible_gpu()
    report["machine"] = {"name": name, "driver": driver, "kernel": os.uname().release}
    report["machine"] |= {"date": time.strftime("%F"), "uid": os.geteuid()}
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    if names := [name for name in arguments.names if name in (*plan.LOADS, plan.SLOWDOWN)]:
        try:
            loads.run_all(arguments, report, names)
        except Exception as error:  # the jobs may run all the same
            report["checks"].append(checks.check("the loads complete", repr(error), None, False))
    for name in arguments.names:
        save(report, arguments.out)  # in case this is killed
        if name in RUNS:
            job_runs.run(RUNS[name], arguments, report, uuid)
        elif name in WRAPPED:
            wrapped_runs.run(WRAPPED[name], arguments, report, uuid)
        elif name == plan.HARMLESS:
            report["checks"] += harmless.run(arguments.python, report["stand_in"])


def main():
    arguments = parse_arguments()
    if arguments.list:
        print(plan.listing(arguments))
        return False
    if not shutil.which("nvidia-smi"):
        sys.exit("nvidia-smi is not on the PATH; run this on a machine with an NVIDIA GPU")
    arguments.out.mkdir(parents=True, exist_ok=True)
    report = {"stand_in": "NVML_DOUBLE_STATE" in os.environ, "machine": {}}
    report |= {"checks": [], "loads": [], "jobs": [], "measurements": {}}
    # A time limit ends the run as Ctrl-C does, so that whatever was made is removed.
    for each in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(each, signal.default_int_handler)
    try:
        run(arguments, report)
    except (Exception, KeyboardInterrupt) as error:  # what was measured until then is still worth having
        report["checks"].append(checks.check("the run completes", repr(error), None, False))
    save(report, arguments.out)
    print(markdown(report))
    return any(each["outcome"] == "FAIL" for each in report["checks"])


if __name__ == "__main__":
    sys.exit(int(main()))
