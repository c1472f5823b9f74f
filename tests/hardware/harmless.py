"""Checks that the probe leaves a job on CUDA as it is."""

import json
import subprocess
import tempfile
from pathlib import Path

from tests.hardware import checks
from tests.support.processes import GPUWHY


def run(python, is_made_up):
    script = (python, Path(__file__).with_name("harmless_job.py"), "cpu" if is_made_up else "cuda")
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        try:
            plain, probed = (
                json.loads(subprocess.check_output([*before, *script], cwd=folder, timeout=150))
                for before in ((), (*GPUWHY, "run", f"--report={report}", "--"))
            )
        except subprocess.SubprocessError as error:
            return [checks.check("harmless runs", repr(error), None, False)]
        steps = json.loads(report.read_text())["jobs"][0]["counts"].get("steps")
    same = [checks.check(f"harmless: {name}", probed[name], each, probed[name] == each) for name, each in plain.items()]
    return [*same, checks.check("harmless: the probe counted steps", steps, "any", None if is_made_up else bool(steps))]
