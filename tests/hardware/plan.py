"""Which loads and jobs run, in what order, and how long that should take."""

import re

from tests.gpu_runs import RUNS, WRAPPED

LOADS = ("idle", "bf16", "fp8", "fp32", "memory_bound", "starved", "copy_to_gpu")
LOADS += ("train_healthy", "train_slow_loader", "train_slow_main", "transformer")
SLOWDOWN, HARMLESS = "slowdown", "harmless"
JOBS = RUNS | WRAPPED
# A load's figure is from the H200's trace. A job's is a guess at its imports, its first steps and its diagnoses.
_AROUND_A_LOAD, _AROUND_A_JOB = 3, 25


def chosen(pattern):
    """A twin comes before the jobs that are compared with it."""
    names = [name for name in (*LOADS, SLOWDOWN, HARMLESS, *JOBS) if re.search(pattern, name)]
    with_twins = (each for name in names for each in (JOBS[name].twin if name in JOBS else "", name))
    return list(dict.fromkeys(filter(None, with_twins)))


def expected_seconds(name, arguments):
    if name in (*WRAPPED, HARMLESS):
        return arguments.job_seconds + _AROUND_A_JOB
    if name in RUNS:
        return arguments.job_seconds * (2 if RUNS[name].function else 1) + _AROUND_A_JOB
    return 4 * (arguments.seconds / 2 + _AROUND_A_LOAD) if name == SLOWDOWN else arguments.seconds + _AROUND_A_LOAD


def listing(arguments):
    seconds = {name: expected_seconds(name, arguments) for name in arguments.names}
    lines = [f"{name:<22}{'job' if name in JOBS else 'load':<6}{each:4.0f} s" for name, each in seconds.items()]
    return "\n".join([*lines, f"About {sum(seconds.values()) / 60:.1f} minutes in all."])
