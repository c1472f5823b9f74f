"""Runs jobs on real libraries under `gpuwhy run`, and holds their reports and `compare` against their own stopwatches.

The GPU is made up. Each job runs twice as it is, and once repaired if it has a fault.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations
from pathlib import Path

from tests.planted.environments import mixed_packages, stage
from tests.probe.trial import PHASES, run_trial
from tests.support.processes import GPUWHY

SETS = ("known", "held_out")
STEPS_WITHIN, PHASES_WITHIN, A_REPAIR = 0.02, 0.05, 1.15


def compared(before, after):
    reports = (each / "report.json" for each in (before, after))
    return json.loads(subprocess.check_output([*GPUWHY, "compare", "--json", *reports]))


def score(name, runs):
    """`runs` has each run's folder and truth, by a label such as `faulty-2`. Gives whether each check holds."""
    folder, truth = runs["faulty-1"]
    account = json.loads((folder / "report.json").read_text())["jobs"][0]
    steps, samples = (
        account["counts"].get(each, 0) / (truth[each] or 1) - bool(truth[each]) for each in ("steps", "samples")
    )
    errors = {it: account["phase_seconds"].get(it, 0) / account["held_seconds"] - truth["phases"][it] for it in PHASES}
    worst = max(errors, key=lambda each: abs(errors[each]))
    checks = {"steps": [abs(steps) <= STEPS_WITHIN], "phases": [abs(errors[worst]) <= PHASES_WITHIN]}
    line = f"steps {steps:+.1%}, samples {samples:+.1%}, worst phase {worst} {100 * errors[worst]:+.1f} points"
    for (one, (before, slow)), (other, (after, fast)) in combinations(runs.items(), 2):
        found, gain = compared(before, after), fast["pace"] / slow["pace"]
        if one.split("-")[0] == other.split("-")[0]:
            checks.setdefault("identical pairs not called different", []).append(
                found["result"] in ("noise", "unknown")
            )
        elif (one, other) == ("faulty-1", "repaired-1") and gain >= A_REPAIR:
            checks["repairs confirmed"] = [found["result"] == "better"]
        else:
            continue
        line += f"; {other} {found['result']} (timed {gain - 1:+.0%})"
    print(f"{'ok  ' if all(map(all, checks.values())) else 'MISS'} {name:28} {line}", flush=True)
    return checks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, type=os.path.abspath, help="one that has PyTorch")
    parser.add_argument("--set", choices=SETS, action="append")
    parser.add_argument("--only", default="", help="a regular expression for the jobs' names")
    parser.add_argument("--keep", type=Path, help="a folder for the reports")
    parser.add_argument("--truth-only", action="store_true", help="print nothing of what gpuwhy says")
    arguments, passed = parser.parse_args(), []
    with stage(mixed_packages(arguments.python)) as (folder, library, environment), ThreadPoolExecutor(2) as pool:

        def run(source, label):
            own = folder / f"{source.stem}-{label}"
            truth = run_trial(source, own, arguments.python, library, environment, label.startswith("repaired"))
            if arguments.keep:
                shutil.copytree(
                    own,
                    arguments.keep / own.name,
                    ignore=lambda _, names: set(names) - {"report.json", "log"},
                    dirs_exist_ok=True,
                )
            return own, truth

        for name in arguments.set or SETS:
            sources = [
                it for it in sorted(Path(__file__).with_name(name).glob("*.py")) if re.search(arguments.only, it.stem)
            ]
            labels = ["faulty-1", *["faulty-2"] * (not arguments.truth_only)]
            runs = {
                it: {at: pool.submit(run, it, at) for at in [*labels, *["repaired-1"] * ("REPAIRED" in it.read_text())]}
                for it in sources
            }
            totals = {}
            for source, own in runs.items():
                done = {label: each.result() for label, each in own.items()}
                if arguments.truth_only:
                    print(source.stem, {label: truth for label, (_, truth) in done.items()}, flush=True)
                    continue
                for check, results in score(source.stem, done).items():
                    totals.setdefault(check, []).extend(results)
            print(f"{name}, made-up GPU:", "; ".join(f"{it} {sum(each)} of {len(each)}" for it, each in totals.items()))
            passed += map(all, totals.values())
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main())
