"""Runs a real DataLoader job under real kernel faults, and scores the exporter's verdicts. It needs root."""

import argparse
import contextlib
import json
import os
import re
import signal
import sys
import tempfile
from pathlib import Path

from tests import nvml_double
from tests.lab import held_out_scenarios, mixed_scenarios, rank_scenarios, scenarios, scores
from tests.lab.rig import data_disk
from tests.lab.trial import run_trial
from tests.support.tools import find

PROGRAMS = ("cc", "fio", "stress-ng", "tc", "nft", "ip", "nsenter", "fusermount3", "mkfs.ext4", "losetup", "mkswap")


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.lab", description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="a Python that has torch and mfusepy")
    parser.add_argument("--only", default="", help="a regular expression for the names of scenarios")
    parser.add_argument("--window", type=int, default=5, help="the exporter's, in seconds")
    parser.add_argument("--out", type=Path, default=Path("lab-report"))
    arguments = parser.parse_args()
    if os.geteuid() != 0:
        sys.exit("the lab makes cgroups, loop devices and namespaces; run it as root")
    if missing := [program for program in PROGRAMS if not find(program)]:
        sys.exit(f"install {', '.join(missing)}; on Debian: apt install gcc fio stress-ng iproute2 nftables fuse3")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    arguments.out.mkdir(parents=True, exist_ok=True)

    results, broken = [], 0
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gpuwhy-lab-") as name, contextlib.ExitStack() as stack:
        folder = Path(name)
        folder.chmod(0o755)
        device, library = stack.enter_context(data_disk(folder)), nvml_double.build(folder)
        for scenario in (
            *scenarios.SCENARIOS,
            *mixed_scenarios.SCENARIOS,
            *rank_scenarios.SCENARIOS,
            *held_out_scenarios.SCENARIOS,
        ):
            if not re.search(arguments.only, scenario.name):
                continue
            kind = "made up" if scenario.is_made_up else "two ranks" if scenario.has_ranks else "known"
            kind = "held out" if scenario in held_out_scenarios.SCENARIOS else kind
            recording = arguments.out / f"{scenario.name}.gpuwhy"
            try:
                outcomes = run_trial(scenario, folder, device, library, arguments.python, arguments.window, recording)
            except (AssertionError, OSError) as error:
                print(f"{scenario.name} could not be run: {error}", flush=True)
                broken += 1
                continue
            for result in outcomes:
                results.append(result | {"set": kind})
                print(scores.line(results[-1]), flush=True)
            (arguments.out / "results.json").write_text(json.dumps(results, indent=1))
    text, met = scores.summary(results)
    print(f"\n{text}")
    return 0 if met and not broken else 1


if __name__ == "__main__":
    sys.exit(main())
