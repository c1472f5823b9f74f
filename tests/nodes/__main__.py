"""Runs real torchrun jobs with planted faults on four nodes in network namespaces, and scores gpuwhy's verdicts.

The GPUs are made up. It needs root.
"""

import argparse
import importlib
import json
import os
import re
import signal
import sys
import time
from pathlib import Path

from tests.nodes import scores
from tests.nodes.cluster import KINDS, connect_nodes
from tests.nodes.trial import run_trial
from tests.planted.environments import stage
from tests.support.kernel import leave_the_machines_network

SETS = ("known", "held_out")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", required=True, help="one that has PyTorch")
    parser.add_argument("--set", choices=SETS, action="append")
    parser.add_argument("--only", default="", help="a regular expression for the scenarios' names")
    parser.add_argument("--keep", type=Path, help="a folder for what was said of each run")
    parser.add_argument("--truth-only", action="store_true", help="print nothing of what gpuwhy says")
    arguments = parser.parse_args()
    leave_the_machines_network()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    passed = []
    with stage() as (folder, library, environment):
        connect_nodes(folder)
        for name in arguments.set or SETS:
            found = {way: [] for way in (*KINDS, "parts")}
            table = importlib.import_module(f"tests.nodes.{name}.table")
            for scenario in (each for each in table.SCENARIOS if re.search(arguments.only, each.name)):
                source, began = Path(table.__file__).with_name(f"{scenario.script}.py"), time.monotonic()
                result = run_trial(
                    scenario, source, folder / scenario.name, library, os.path.abspath(arguments.python), environment
                )
                result = json.loads(json.dumps(result))
                print(
                    f"{scenario.name}: {result['lost_seconds']:.0f} GPU-seconds lost; {time.monotonic() - began:.0f} s"
                )
                if arguments.keep:
                    arguments.keep.mkdir(exist_ok=True)
                    (arguments.keep / f"{scenario.name}.json").write_text(json.dumps(result, indent=1))
                for way, own in () if arguments.truth_only else found.items():
                    own.append(scores.score(scenario, result, way))
                    print(scores.line(scenario.name, way, own[-1]), flush=True)
            for way, own in found.items():
                if own:
                    text, is_met = scores.summary(way, own)
                    print(f"{name}, made-up GPUs, {text}")
                    passed.append(is_met)
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main())
