"""Runs jobs with several planted problems on a made-up GPU, and scores the findings of `gpuwhy run`."""

import argparse
import dataclasses
import importlib
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.planted import environments
from tests.planted.__main__ import SETS
from tests.planted.mixed import scores
from tests.planted.mixed.trial import pace, run_trial
from tests.planted.scores import NOTE


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.planted.mixed", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a Python that has requirements/lab.txt")
    parser.add_argument("--only", default="", help="a regular expression for the names of jobs")
    parser.add_argument("--set", choices=SETS, help="default: both")
    parser.add_argument("--seconds", type=float, default=45, help="how long each job runs after its first kernel")
    parser.add_argument("--out", type=Path, default=Path("lab-report/mixed"))
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--truth-only", action="store_true", help="time each problem without running gpuwhy")
    mode.add_argument("--score-only", action="store_true", help="score the runs that are saved under --out")
    arguments = parser.parse_args()
    for program in () if arguments.score_only else ("cc", arguments.python):
        if not shutil.which(program):
            parser.error(f"{program} was not found")
    return arguments


def saved_files(arguments, set_name, job):
    """A truth without a report has a folder of its own, so that it never replaces that of a scored run."""
    folder = arguments.out.absolute() / ("truth-only" if arguments.truth_only else "") / set_name
    return [folder / f"{job.name}.{suffix}" for suffix in ("truth.json", "report.json", "log")]


def run_jobs(jobs, arguments):
    """Saves each job's run, and then gives the job."""
    python, factor = Path(shutil.which(arguments.python)).absolute(), pace()
    print(f"Kernels take {factor:.2f} times as long as the tables say, to suit this machine's CPU.", flush=True)
    with environments.stage(environments.mixed_packages(python)) as (folder, library, environment):
        for set_name, job in jobs:
            truth_file, report, log = saved_files(arguments, set_name, job)
            log.parent.mkdir(parents=True, exist_ok=True)
            truth_file.unlink(missing_ok=True)
            report.unlink(missing_ok=True)
            report.with_suffix(".gpuwhy").unlink(missing_ok=True)
            paced = dataclasses.replace(job, kernel_ms=job.kernel_ms * factor)
            outputs = (log, None if arguments.truth_only else report)
            # No path of the job tells gpuwhy which job it is looking at.
            with tempfile.TemporaryDirectory(dir=folder) as own:
                try:
                    truth = run_trial(
                        paced, set_name, Path(own), python, library, environment, arguments.seconds, *outputs
                    )
                    truth_file.write_text(json.dumps(truth, indent=1))
                except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
                    print(f"{job.name} could not be run: {error}", flush=True)
            yield set_name, job


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs = [
        (name, job)
        for name in ([arguments.set] if arguments.set else SETS)
        for job in importlib.import_module(f"tests.planted.mixed.{name}.table").JOBS
        if re.search(arguments.only, job.name)
    ]
    if not jobs:
        sys.exit(f"no job matches {arguments.only}")
    print(NOTE, flush=True)
    results = {}
    for set_name, job in jobs if arguments.score_only else run_jobs(jobs, arguments):
        truth_file, report, _ = saved_files(arguments, set_name, job)
        if truth_file.exists():
            truth = json.loads(truth_file.read_text())
            result = truth if arguments.truth_only else scores.score(truth, json.loads(report.read_text()))
            results.setdefault(set_name, []).append(result)
            print(scores.text(set_name, result), flush=True)
    missing = len(jobs) - sum(map(len, results.values()))
    passed = not missing
    if missing:
        print(f"\n{missing} of {len(jobs)} jobs have no result.")
    for set_name, of_set in results.items():
        if arguments.truth_only:
            passed &= not any(map(scores.is_off_design, of_set))
        else:
            text, met = scores.summary(set_name, of_set)
            print(f"\n{text}")
            passed &= met
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
