"""The labelled runs of real jobs on a real H200. README.md describes the files."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).parent
LOADS_RECORDING = FOLDER / "make-hardware/loads.gpuwhy"
# For each load, a second of that recording at which it has run for a whole window of 5 s.
LOADS = {
    "idle": 17,
    "bf16": 29,
    "fp8": 40,
    "fp32": 52,
    "memory_bound": 62,
    "starved": 74,
    "copy_to_gpu": 85,
    "train_healthy": 106,
    "train_slow_loader": 120,
    "train_slow_main": 135,
    "transformer": 150,
}


@dataclass(frozen=True)
class Run:
    name: str
    cause: str
    patterns: tuple[str, ...]
    """Any of these is right."""
    function: str
    """The one with the planted line, if there is one."""
    twin: str
    """The same job without the fault, if there is one."""
    kind: str
    options: dict = field(compare=False)

    @property
    def script(self):
        return "habits.py" if self.kind in ("classifier", "ranks") else "jobs.py"

    def recording(self, user="root"):
        return FOLDER / self.name / f"{user}.gpuwhy"

    @property
    def steps_per_second(self):
        return json.loads((FOLDER / self.name / "run.json").read_text())["steps_per_second"]


def _read_labels(name):
    with (FOLDER / name).open() as file:
        for row in csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE):
            patterns, options = tuple(row["patterns"].split()), json.loads(row["options"])
            yield Run(row["run"], row["cause"], patterns, row["function"], row["twin"], row["kind"], options)


RUNS = {run.name: run for run in _read_labels("labels.tsv")}
WRAPPED = {run.name: run for run in _read_labels("wrapped.tsv")}
"""These ran under `gpuwhy run`."""
