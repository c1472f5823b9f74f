"""What we ship, really started, beside another user's starved job. Only its GPU is a stand-in."""

import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests import nvml_double
from tests.deployed import container, unit
from tests.deployed.debian import debian_root, shared_folder
from tests.support import gpu_job
from tests.support.processes import Process, eventually
from tests.support.tools import tool

pytestmark = pytest.mark.deployed
USER = 61234
GET = """
import http.client, sys
(connection := http.client.HTTPConnection("127.0.0.1:19473")).request("GET", sys.argv[1], headers={"Host": sys.argv[2]})
sys.stdout.buffer.write(connection.getresponse().read())
"""


def as_uid(uid):
    return (tool("setpriv"), f"--reuid={uid}", f"--regid={uid}", "--clear-groups")


@pytest.fixture(scope="module")
def installed(storage):
    return unit.install(storage / "installed", debian_root())


@pytest.mark.parametrize("is_privileged", [False, True], ids=["plain", "privileged"])
@pytest.mark.parametrize("how", ["systemd", "compose", "chart"])
def test_it_diagnoses_another_users_job_and_keeps_its_account(how, is_privileged, request, cleanup):
    folder = Path(cleanup.enter_context(shared_folder()))
    folder.chmod(0o755)
    library = nvml_double.build(folder)
    gpus = nvml_double.NvmlDouble(library, folder / "state", *gpu_job.gpus_for(folder, 1, nvml_double.H100))
    if how == "systemd":
        exporter = unit.Unit(request.getfixturevalue("installed"), is_privileged, folder, gpus, cleanup)
    else:
        settings = container.as_compose_runs_it if how == "compose" else container.as_the_chart_runs_it
        exporter = container.Container(request.getfixturevalue("podman"), settings(is_privileged, folder), folder, gpus)
    exporter.start()
    cleanup.callback(exporter.stop)

    script = shutil.copy(gpu_job.__file__, folder / "train.py")
    command = (*exporter.beside, *as_uid(USER), "/usr/bin/python3", script, folder, 600, 0.2, "compute")
    job = cleanup.enter_context(Process(command, folder / "job.log", gpus.environment, start_new_session=True))

    def diagnosed():
        (gpu,) = json.loads(exporter.get("/api/v1/diagnosis"))["gpus"]
        assert (gpu["cause"], [each["user"] for each in gpu["workloads"]]) == ("cpu_main", [str(USER)]), (gpu, job.log)
        assert bool(gpu["code"]) == is_privileged, (gpu, exporter.log)
        return gpu

    def account(is_ready):
        def check():
            (found,) = json.loads(exporter.get("/api/v1/jobs"))["jobs"] or [None]
            return found and is_ready(found) and found

        return eventually(check, 120)

    gpu = eventually(diagnosed, 120)
    if is_privileged:
        assert "sum(number * number" in gpu["code"][0]["source"]
    account(lambda found: found["lost_seconds"].get("cpu_main"))
    eventually(lambda: b"gpuwhy_workload_gpu_held_seconds_total{" in exporter.get("/metrics"))

    def seen_by(uid, route, host="localhost"):
        command = (*exporter.beside, *as_uid(uid), "/usr/bin/python3", "-c", GET, route, host)
        return json.loads(subprocess.check_output(command))

    for viewer, is_owner in (((USER,), True), ((USER + 1,), False), ((USER, "rebound.example"), False)):
        (gpu,) = seen_by(viewer[0], "/api/v1/diagnosis", *viewer[1:])["gpus"]
        assert (gpu["cause"], bool(gpu["action"]), bool(gpu["evidence"])) == ("cpu_main", True, is_owner)
        (listed,) = seen_by(viewer[0], "/api/v1/jobs", *viewer[1:])["jobs"]
        assert (listed["is_reduced"], "sum(number" in json.dumps([gpu, listed])) == (
            not is_owner,
            is_owner and is_privileged,
        )
    os.killpg(job.popen.pid, signal.SIGTERM)
    (folder / "0.pids").write_text("")
    ended = account(lambda found: found["ended"])
    exporter.restart()
    assert account(bool) == ended
    assert [len(seen_by(uid, "/api/v1/jobs")["jobs"]) for uid in (USER, USER + 1)] == [1, 0]
    assert "level=error" not in exporter.log
