"""`gpuwhy run` in a container with its own pids, and why it says that a job ended. The GPU is the stand-in."""

import json
import os
import subprocess
import sys

import pytest

from tests.lab.cgroups import JobCgroup
from tests.nvml_double import H100
from tests.support import gpu_job
from tests.support.processes import GPUWHY
from tests.support.tools import need_root

IN_A_CONTAINER = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c")
WITH_DEVICES = 'mount -t tmpfs none /dev && mknod /dev/null c 1 3 && touch /dev/nvidia0 /dev/nvidia-uvm && "$@"'


def account_of(folder, *words, before=(), **options):
    command = [*before, *GPUWHY, "run", "--window=5s", "--report=a.json", "--", *words]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **options)
    return json.loads((folder / "a.json").read_text())["jobs"][0], " ".join(done.stderr.split())


def test_a_job_is_found_although_the_driver_gives_the_hosts_pid(make_gpus, tmp_path):
    need_root("a PID namespace")
    gpus = make_gpus(*gpu_job.gpus_for(tmp_path, 1, H100))
    job = (sys.executable, gpu_job.__file__, tmp_path, "9", "0.3")
    environment = os.environ | gpus.environment | {"MADE_UP_DRIVER_GIVES": "host"}
    account, _ = account_of(tmp_path, *job, before=(*IN_A_CONTAINER, WITH_DEVICES, "sh"), env=environment)
    (truth,) = gpu_job.truths(tmp_path)
    assert (account["id"], account["counts"]["steps"]) == (f"pid-{truth['pid']}", truth["steps"])
    assert account["held_seconds"] > 0


@pytest.mark.parametrize(
    ("command", "reason", "words"),
    [
        (["sh", "-c", "exit 3"], "failed", "It exited with status 3."),
        (
            ["sh", "-c", "trap 'exit 1' TERM; touch ready; while :; do sleep 0.05; done"],
            "signal",
            "stopped by a signal",
        ),
        (["timeout", "0.1", "sleep", "9"], "time_limit", "It was stopped at its time limit."),
    ],
)
def test_the_end_has_a_reason(tmp_path, command, reason, words):
    stops_it = '(until [ -e ready ]; do sleep 0.05; done; kill $$) & exec "$@"'
    account, text = account_of(tmp_path, *command, before=("sh", "-c", stops_it, "sh") * (reason == "signal"))
    assert (account["end_reason"], words in text) == (reason, True)


def test_a_job_that_is_killed_at_its_memory_limit_is_told_so(tmp_path, cleanup):
    need_root("a cgroup")
    cgroup = JobCgroup(f"gpuwhy-test-{os.getpid()}", cleanup, ("memory",))
    cgroup.set_memory_limit(400)
    grows = "kept = []\nwhile True: kept.append(b'x' * 2**23); __import__('time').sleep(0.05)"
    account, text = account_of(
        tmp_path, "sh", "-c", '"$@"; exit 1', "sh", sys.executable, "-c", grows, preexec_fn=cgroup.join
    )
    assert (account["end_reason"], account["memory_limit_bytes"]) == ("out_of_memory", 400 * 2**20)
    assert 0 < account["peak_memory_bytes"] < 400 * 2**20
    assert "Host memory ran out" in text
