"""Rehearses `make hardware` on the stand-in, so that it works when a GPU is at hand."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from pytest import approx

from tests.gpu_runs import FOLDER
from tests.hardware.plan import LOADS
from tests.nvml_double import H100, NvmlDouble
from tests.nvml_double.traces import raw_run
from tests.support.processes import children_of, command_of, eventually, is_running
from tests.support.tools import ROOT

pytestmark = pytest.mark.rehearsal

WORKLOAD = f"--workload={sys.executable} -m tests.hardware.stand_in.workload"
JOBS = (f"--python={sys.executable}", f"--jobs={ROOT}/tests/hardware/stand_in/jobs.py")


@pytest.fixture
def start(nvml_library, cleanup, tmp_path):
    open_to_all = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
    open_to_all.chmod(0o755)
    shutil.copy(nvml_library / "libnvidia-ml.so.1", open_to_all)
    environment = os.environ | NvmlDouble(open_to_all, open_to_all / "state", H100).environment
    environment |= {"PATH": f"{ROOT}/tests/hardware/stand_in:{environment['PATH']}", "CUDA_VISIBLE_DEVICES": "0"}

    def start(*flags):
        command = [sys.executable, "-m", "tests.hardware", f"--out={tmp_path}", *flags]
        process = cleanup.enter_context(subprocess.Popen(command, cwd=ROOT, env=environment))
        cleanup.callback(process.terminate)
        return process

    return start


def report_in(folder):
    report = json.loads((folder / "report.json").read_text())
    return report, {each["check"]: each for each in report["checks"]}


def test_the_loads_show_only_the_planted_failures(start, tmp_path):
    # On the stand-in, train_healthy would only repeat bf16.
    names = "|".join(name for name in LOADS if name != "train_healthy")
    status = start("--seconds=10", WORKLOAD, f"--only=^({names})$").wait(400)

    report, checks = report_in(tmp_path)
    failed = [each["check"] for each in report["checks"] if each["outcome"] == "FAIL"]
    planted = ["starved: MFU estimate against the timed MFU", "train_slow_loader runs", "train_slow_main runs"]
    assert failed == planted
    assert [each["outcome"] for name, each in checks.items() if name.startswith("transformer")] == ["pass"] * 5
    assert [each["outcome"] for name, each in checks.items() if "compute ratio" in name] == ["pass"] * 7
    assert checks["copy_to_gpu: compute ratio against GPM's graphics activity"]["gpuwhy"] == 0
    assert status == 1
    assert sum(each["outcome"] == "pass" for each in report["checks"]) > 40
    assert len(report["measurements"]) == 6
    assert report["measurements"]["GPM without root"]["uid"] != 0
    assert "Made-up data" in (tmp_path / "report.md").read_text()
    header, *points = map(json.loads, gzip.decompress((tmp_path / "trace.jsonl.gz").read_bytes()).splitlines())
    assert header == {"made_up": True}
    assert {point["load"] for point in points} >= {"bf16", "memory_bound", "starved"}


def test_a_job_brings_its_twin_and_each_leaves_a_folder_like_the_real_ones(start, tmp_path):
    start("--only=gpt2-fp32|slowdown", "--seconds=0.2", "--job-seconds=5", WORKLOAD, *JOBS).wait(400)

    report, checks = report_in(tmp_path)
    assert list(report["measurements"]) == ["Slowdown of the transformer"]
    twin, job = report["jobs"]
    assert (twin["job"], job["job"]) == ("gpt2", "gpt2-fp32")
    assert job["twin's speed-up"] == approx(twin["steps a second"] / job["steps a second"])
    assert job["steps a second"] < 2.6 < twin["steps a second"]
    users = ("root", "unprivileged") if os.geteuid() == 0 else ("unprivileged",)
    assert [(twin[user], job[user]) for user in users] == [("none", "no_tensor_cores")] * len(users)
    assert {checks[f"gpt2-fp32: cause, {user}"]["outcome"] for user in users} == {"pass"}

    folder = tmp_path / "gpt2-fp32"
    run, real_run = (json.loads((each / "run.json").read_text()) for each in (folder, FOLDER / "gpt2"))
    assert set(run) == set(real_run) | {"made_up"}
    assert checks["gpt2-fp32: cause, served"]["gpuwhy"] == run["served"]["gpus"][0]["cause"]
    assert (folder / "stacks.txt.gz").exists() != ("gpt2-fp32: stacks.txt" in checks)
    raw, real = json.loads(gzip.decompress((folder / "raw.json.gz").read_bytes())), raw_run("gpt2-fp32")
    assert set(raw) ^ set(real) == {"libraries", "made_up"}
    assert set(raw["gpu"][-1]) == set(real["gpu"][-1])
    assert raw["gpu"][-1]["gpm"]["graphics"] == approx(real["gpu"][-1]["gpm"]["graphics"], abs=3)
    assert raw["gpu"][-1]["by_process"][0][0] == raw["pid"] == run["pid"]
    assert list(map(type, raw["threads"][0])) == list(map(type, real["threads"][0]))
    assert raw["names"][str(raw["pid"])][0] == raw["pid"]
    assert not is_running(raw["pid"])


def test_a_job_that_crashes_fails_and_a_run_that_is_ended_leaves_nothing_but_its_report(start, tmp_path):
    process = start("--only=notebook|jax", "--job-seconds=600", *JOBS)

    job = eventually(lambda: [pid for pid in children_of(process.pid) if "jax_mlp" in command_of(pid)])[0]
    scratch = Path(command_of(job)[1]).parent
    eventually(lambda: (scratch / "job-0.steps").read_text())
    children = children_of(process.pid)
    process.terminate()

    assert process.wait(60) == 1
    _, checks = report_in(tmp_path)
    assert "a planted crash" in checks["notebook runs"]["gpuwhy"]
    assert checks["notebook runs"]["outcome"] == checks["the run completes"]["outcome"] == "FAIL"
    assert not any(map(is_running, children))
    assert not scratch.exists()


def test_a_job_whose_package_is_missing_is_not_run(start, tmp_path):
    bare = tmp_path / "python"
    bare.write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    bare.chmod(0o755)
    assert start("--only=cifar", f"--python={bare}").wait(60) == 0
    (only,) = report_in(tmp_path)[0]["checks"]
    assert (only["check"], only["outcome"]) == ("cifar runs", "not run")
    assert "torchvision" in only["gpuwhy"]
