"""Runs jobs with a planted slow line on a made-up GPU, and scores the lines that `gpuwhy diagnose` blames."""

import argparse
import importlib
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.planted import environments, scores
from tests.planted.trial import run_trial

SETS = ("known", "held_out")


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m tests.planted", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a Python that has requirements/lab.txt")
    parser.add_argument("--other-python", help="Python 3.12 or later, for JAX (default: from the PATH or pyenv)")
    parser.add_argument("--only", default="", help="a regular expression for the names of jobs")
    parser.add_argument("--set", choices=SETS, help="default: both")
    parser.add_argument("--out", type=Path, default=Path("lab-report/planted"))
    parser.add_argument("--duty-only", action="store_true", help="measure each true busy share without diagnosing")
    arguments = parser.parse_args()
    for program in filter(None, ("cc", arguments.python, arguments.other_python)):
        if not shutil.which(program):
            parser.error(f"{program} was not found")
    return arguments


def run_jobs(jobs, arguments):
    """Gives the results of the jobs that could be run."""
    results, lab_python = [], Path(shutil.which(arguments.python)).absolute()
    needs_jax = any(job.framework == "jax" for _, job in jobs)
    jax_python = environments.jax_python(arguments.other_python) if needs_jax else None
    with environments.stage() as (folder, library, environment):
        for set_name, job in jobs:
            saved = arguments.out / set_name / job.name
            saved.parent.mkdir(parents=True, exist_ok=True)
            python = jax_python if job.framework == "jax" else lab_python
            # No path tells gpuwhy which job it is looking at.
            with tempfile.TemporaryDirectory(dir=folder) as own:
                script, planted = job.copy(set_name, Path(own) / "project")
                try:
                    busy, diagnosis = run_trial(
                        job, script, python, library, environment, saved.with_suffix(".log"), arguments.duty_only
                    )
                except (AssertionError, OSError, subprocess.TimeoutExpired) as error:
                    print(f"{job.name} could not be run: {error}", flush=True)
                    continue
            if diagnosis:
                saved.with_suffix(".json").write_text(json.dumps(diagnosis, indent=1))
            results.append({"set": set_name} | scores.score(job, planted, busy, diagnosis))
            print(scores.line(results[-1]), flush=True)
            (arguments.out / "results.json").write_text(json.dumps(results, indent=1))
    return results


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    jobs = [
        (name, job)
        for name in ([arguments.set] if arguments.set else SETS)
        for job in importlib.import_module(f"tests.planted.{name}.table").JOBS
        if re.search(arguments.only, job.name)
    ]
    if not jobs:
        sys.exit(f"no job matches {arguments.only}")
    print(scores.NOTE, flush=True)
    results = run_jobs(jobs, arguments)
    passed = len(results) == len(jobs)
    if not passed:
        print(f"\n{len(jobs) - len(results)} of {len(jobs)} jobs could not be run.")
    if arguments.duty_only:
        return 0 if passed and not any(result["off_design"] for result in results) else 1
    for name in SETS:
        if of_set := [result for result in results if result["set"] == name]:
            text, met = scores.summary(name, of_set)
            print(f"\n{text}")
            passed &= met
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
