"""The parts of `make hardware` that need no stand-in."""

import contextlib
import gzip
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from tests.gpu_runs import FOLDER, RUNS, WRAPPED
from tests.hardware import checks, plan, stacks
from tests.hardware.job_rig import HERE, JobRig, NotRunError
from tests.support.processes import Scrape, children_of, is_running
from tests.support.tools import ROOT, need_root

JOB = (sys.executable, HERE / "stand_in/jobs.py")


def hardware(*flags):
    return subprocess.run([sys.executable, "-m", "tests.hardware", *flags], cwd=ROOT, capture_output=True, text=True)


def test_a_chosen_job_comes_after_its_twin_and_the_list_adds_up():
    assert plan.chosen("") == [*plan.LOADS, plan.SLOWDOWN, plan.HARMLESS, *RUNS, *WRAPPED]
    *lines, total = hardware("--list", "--only=^bf16|gpt2-(sleep|norms)", "--job-seconds=20").stdout.splitlines()
    assert [line.split()[0] for line in lines] == ["bf16", "gpt2", "gpt2-norms", "gpt2-sleep"]
    assert f"{sum(int(line.split()[2]) for line in lines) / 60:.1f} minutes" in total


@pytest.mark.parametrize("flag", ["--only=(", "--only=no such job", "--job-seconds=4"])
def test_a_wrong_flag_is_named(flag):
    result = hardware("--list", flag)
    assert result.returncode == 2
    assert f"error: {flag.partition('=')[0]}" in result.stderr


@pytest.mark.parametrize(
    ("run", "found", "is_privileged", "outcomes"),
    [
        ("gpt2-tracker", {"cause": "network"}, True, ["pass"]),
        ("gpt2-tracker", {"cause": "network", "pattern": None}, True, ["pass"]),
        ("gpt2-tracker", {"cause": "network", "pattern": "blocking_call"}, True, ["pass", "pass"]),
        ("gpt2-tracker", {"cause": "network", "pattern": "remote_data"}, True, ["pass", "FAIL"]),
        ("gpt2-tracker", {"cause": "unknown"}, True, ["FAIL"]),
        ("gpt2-tracker", {"cause": "unknown"}, False, ["pass"]),
        ("gpt2-tracker", {"cause": "cpu_main"}, False, ["FAIL"]),
        ("gpt2-tracker", {}, False, ["FAIL"]),
        ("resnet-quota", {"cause": "cpu_quota", "pattern": "few_workers"}, True, ["pass", "FAIL"]),
    ],
)
def test_only_the_label_passes(run, found, is_privileged, outcomes):
    assert [each["outcome"] for each in checks.against_label(RUNS[run], "root", found, is_privileged)] == outcomes


@pytest.mark.parametrize(("cause", "outcome"), [("none", "pass"), ("power", "FAIL")])
def test_a_load_at_the_stock_power_limit_may_not_be_blamed_on_it(cause, outcome):
    scrape = Scrape(f'gpuwhy_gpu_bottleneck{{uuid="a",cause="{cause}"}} 1\n')
    assert [each["outcome"] for each in checks.verdict("bf16", scrape, "a", True)] == [outcome]


@pytest.mark.parametrize(("graphics", "outcome"), [(44, "pass"), (62, "FAIL"), (None, "not run")])
def test_the_compute_ratio_is_held_to_graphics_activity(graphics, outcome):
    scrape = Scrape('gpuwhy_gpu_compute_ratio{uuid="a"} 0.45\n')
    assert checks.compute_ratio("starved", scrape, "a", graphics)["outcome"] == outcome


def test_stacks_lose_command_lines_and_the_machines_paths():
    parent = 'process 7:"/home/me/python jobs.py lm {"token": "secret";\n"b": 1} /var/tmp/steps"'
    frames = "run (/home/me/my (old) work/jobs.py:3);load (/opt/v/lib/python3.12/site-packages/torch/x.py:9)"
    text = (
        f'{parent};process 8:"python -c pass";thread (8): MainThread;{frames};get (/usr/lib/python3.12/queue.py:1) 5\n'
    )
    assert stacks.stripped(f"{text}{parent};thread (9) 2\n") == (
        'process 7:"python";process 8:"python";thread (8): MainThread;run (jobs.py:3);load (torch/x.py:9);'
        'get (queue.py:1) 5\nprocess 7:"python";thread (9) 2\n'
    )
    real = gzip.decompress((FOLDER / "resnet/stacks.txt.gz").read_bytes()).decode()
    assert stacks.stripped(real) == real


@pytest.mark.parametrize(
    ("run", "jobs", "peers"), [("gpt2-tracker", 1, 1), ("light-server", 1, 1), ("gpt2-shared-gpu", 2, 0)]
)
def test_a_job_gets_its_peers_and_they_end_with_it(run, jobs, peers, tmp_path):
    before = set(children_of(os.getpid()))
    with contextlib.ExitStack() as stack:
        rig = JobRig(stack, tmp_path, RUNS[run], JOB, {})
        rig.prepare()
        assert len(rig.start()) == jobs
        rig.wait_for_first_steps()
        started = set(children_of(os.getpid())) - before
        assert len(started) == jobs + peers
    assert not any(map(is_running, started))


@pytest.mark.parametrize(("run", "limit"), [("resnet-quota", "200000"), ("resnet-io-limit", "50000000")])
def test_a_limit_is_set_and_is_gone_after_a_failure(run, limit, tmp_path):
    need_root("a cgroup of the test's own")
    with contextlib.suppress(ZeroDivisionError), contextlib.ExitStack() as stack:
        rig = JobRig(stack, tmp_path, replace(RUNS[run], options={"cached": 1}), JOB, {})
        try:
            rig.prepare()
        except NotRunError as reason:
            pytest.skip(str(reason))
        (pid,) = rig.start()
        rig.take_the_cpu()
        folders = list(Path("/sys/fs/cgroup").glob(f"**/gpuwhy-hardware-{os.getpid()}-job"))
        files = ("cpu.max", "cpu.cfs_quota_us", "io.max", "blkio.throttle.read_bps_device")
        assert any(limit in file.read_text() for folder in folders for name in files for file in folder.glob(name))
        assert {(folder / "cgroup.procs").read_text() for folder in folders} == {f"{pid}\n"}
        assert (tmp_path / "data").is_mount() == (run == "resnet-io-limit")
        raise ZeroDivisionError
    assert not any(folder.exists() for folder in folders)
    assert not (tmp_path / "data").is_mount()
    assert not is_running(pid)


def test_without_root_a_limit_is_not_run(tmp_path, cleanup, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    with pytest.raises(NotRunError, match="needs root"):
        JobRig(cleanup, tmp_path, RUNS["resnet-hogs"], JOB, {}).prepare()
