"""Rehearses `make hardware` on the stand-in, so that it works when a GPU is at hand."""

import gzip
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.nvml_double import H100, NvmlDouble
from tests.support.tools import ROOT


def test_the_run_finds_only_the_planted_failures(nvml_library, cleanup, tmp_path):
    open_to_all = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    open_to_all.chmod(0o755)
    environment = os.environ | NvmlDouble(nvml_library, open_to_all / "state", H100).environment
    environment["PATH"] = f"{ROOT}/tests/hardware/stand_in:{environment['PATH']}"
    flags = (f"--out={tmp_path}", "--seconds=10", f"--workload={sys.executable} -m tests.hardware.stand_in.workload")
    result = subprocess.run([sys.executable, "-m", "tests.hardware", *flags], cwd=ROOT, env=environment, timeout=400)

    report = json.loads((tmp_path / "report.json").read_text())
    failed = [each["check"] for each in report["checks"] if each["outcome"] == "FAIL"]
    planted = ["starved: MFU estimate against the timed MFU", "train_slow_loader runs", "train_slow_main runs"]
    assert failed == planted
    assert [each["outcome"] for each in report["checks"] if each["check"].startswith("transformer")] == ["pass"] * 3
    assert result.returncode == 1
    assert sum(each["outcome"] == "pass" for each in report["checks"]) > 40
    assert len(report["measurements"]) == 7
    assert report["measurements"]["GPM without root"]["uid"] != 0
    assert "Made-up data" in (tmp_path / "report.md").read_text()
    header, *points = map(json.loads, gzip.decompress((tmp_path / "trace.jsonl.gz").read_bytes()).splitlines())
    assert header == {"made_up": True}
    assert {point["load"] for point in points} >= {"bf16", "memory_bound", "starved"}
