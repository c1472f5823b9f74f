"""One afternoon on a real Slurm with the shipped kit, a real Prometheus, and stand-in GPUs. `make slurm` runs it.

One exporter has no privileges and relies on the prolog. The other is root, and cannot see the prolog's notes.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from tests import nvml_double
from tests.slurm.node import GPUS, NAME, USERS, Node
from tests.support import gpu_job
from tests.support.confined import NOBODY
from tests.support.processes import GPUWHY, Process, eventually
from tests.support.tools import need_root, tool

pytestmark = pytest.mark.slurm

WITH_THE_KIT, WITHOUT_A_PROLOG, PROMETHEUS = (f"http://127.0.0.1:{port}" for port in (19473, 19474, 9090))
SOURCES = {
    "kit": ("--url", WITH_THE_KIT),
    "no prolog": ("--url", WITHOUT_A_PROLOG),
    "prometheus": ("--prometheus", PROMETHEUS),
}
STAND_INS = {
    "mail": 'printf "To: %s\\nSubject: %s\\n\\n%s\\n" "$3" "$2" "$(cat)"'
    ' > "$(dirname "$0")/mails/$SLURM_JOB_ID.$SLURM_JOB_STATE"',
    "jobstats": 'echo "A stand-in for the report of Jobstats on job $2"',
}


def within_the_aim(truth):
    return approx(truth, rel=0.05, abs=3)


def start_the_services(stack, node, gpus):
    folder = node.folder
    (folder / "private.yml").write_text("privacy: {jobs: metrics, administrators: [slurm]}")
    (folder / "without-notes/etc").mkdir(parents=True)
    (folder / "without-notes/etc/slurm").mkdir()
    shutil.copy(folder / "etc/passwd", folder / "without-notes/etc")
    (folder / "history").mkdir()
    os.chown(folder / "history", NOBODY, NOBODY)
    scraping = {"job_name": "gpuwhy", "scrape_interval": "15s", "static_configs": [{"targets": ["127.0.0.1:19473"]}]}
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [scraping]}))
    serve = (*GPUWHY, "serve", "--web.listen-address")
    commands = {
        "kit": (
            *node.inside(NOBODY),
            *serve,
            "127.0.0.1:19473",
            f"--config.file={folder}/private.yml",
            f"--history.path={folder}/history",
        ),
        "root": (
            *node.inside(),
            *serve,
            "127.0.0.1:19474",
            f"--path.rootfs={folder}/without-notes",
            "--collector.stacks",
        ),
        "prometheus": (
            *node.inside(),
            tool("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/tsdb",
            "--web.listen-address=127.0.0.1:9090",
        ),
    }
    for name, command in commands.items():
        stack.enter_context(Process(command, folder / f"{name}.log", gpus.environment))

    def are_ready():
        for name, url in (("kit", WITH_THE_KIT), ("root", WITHOUT_A_PROLOG)):
            result = node.run(*GPUWHY, "diagnose", "--url", url)
            assert result.stdout.count("no process") == GPUS, (result, (folder / f"{name}.log").read_text())
        return True

    eventually(are_ready, timeout=20)


@pytest.fixture(scope="module")
def day(nvml_library):
    need_root("Slurm")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        folder.chmod(0o755)
        shutil.copy(nvml_library / "libnvidia-ml.so.1", folder)
        gpus = nvml_double.NvmlDouble(folder, folder / "nvml.state", *gpu_job.gpus_for(folder, GPUS, nvml_double.H100))
        (folder / "mails").mkdir()
        shutil.chown(folder / "mails", "slurm")
        for name, script in STAND_INS.items():
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)
        settings = f"GPUWHY={Path(sys.executable).with_name('gpuwhy')} MAIL={folder}/mail JOBSTATS={folder}/jobstats\n"
        node = stack.enter_context(Node(folder, f"{settings}PROMETHEUS={PROMETHEUS}\n"))
        start_the_services(stack, node, gpus)

        job, mail = f"{sys.executable} {gpu_job.__file__} {folder}", "--mail-type=BEGIN,END"
        ids = SimpleNamespace(
            idle=node.submit("user2", "sleep 75"),
            array=node.submit("user2", f"{job} 40 0.375", "--array=0-1", mail),
            starved=node.submit("user1", f"{job} 35 0.1 compute", mail, "--job-name=$(touch /tmp/x) ~!id"),
            healthy=node.submit("user1", f"{job} 30 0.99"),
        )
        (folder / "precious").write_text("root's")
        (node.home("user2") / f"gpuwhy-{ids.idle}.txt").symlink_to(folder / "precious")
        time.sleep(24)
        inside = ("srun", f"--jobid={ids.starved}", "--overlap", *GPUWHY, "diagnose", f"--job={ids.starved}", "--json")
        asked = node.run(*inside, f"--url={WITH_THE_KIT}", user="user1")
        others = node.run(*GPUWHY, "diagnose", f"--job={ids.starved}", f"--url={WITH_THE_KIT}", "--json", user="user2")
        watched = node.run(*inside, "--duration=5s", user="user1", env=os.environ | gpus.environment)
        eventually(lambda: not node.run("squeue", "--noheader").stdout, timeout=120)
        # Slurm is asked for the truth before it forgets the jobs.
        times = node.run("squeue", "--noheader", "--states=all", "--array", "--format=%i %M %T").stdout
        truths = {
            name: (60 * int(minutes) + int(seconds), state)
            for name, minutes, seconds, state in re.findall(r"(\S+) (\d+):(\d+) (\w+)", times)
        }
        day = SimpleNamespace(
            node=node, ids=ids, truths=truths, asked=asked, others=others, watched=watched, settings=settings
        )
        day.gpu_variables = shlex.join(f"{name}={value}" for name, value in gpus.environment.items())
        eventually(lambda: account(day, ids.idle, "prometheus")["ended"])
        yield day


def account(day, job_id, source, user="root"):
    result = day.node.run(*GPUWHY, "job", job_id, "--json", *SOURCES[source], user=user)
    assert result.returncode == 0, result.stderr
    (found,) = json.loads(result.stdout)["jobs"]
    print(source, job_id, day.truths.get(job_id), found["held_seconds"], found["lost_seconds"])
    return found


@pytest.mark.parametrize("source", SOURCES)
def test_a_starved_job_and_the_healthy_one_that_follows_it_on_its_gpu(day, source):
    starved, healthy = (account(day, each, source) for each in (day.ids.starved, day.ids.healthy))
    assert starved["held_seconds"] == within_the_aim(day.truths[day.ids.starved][0])
    assert healthy["held_seconds"] == within_the_aim(day.truths[day.ids.healthy][0])
    assert starved["lost_seconds"]["cpu_main"] == within_the_aim(0.9 * 35)
    assert sum(healthy["lost_seconds"].values()) == within_the_aim(0)
    # A name that may be a path stays out of the metrics.
    assert starved["name"] == ("script-5b18c5d2" if source == "prometheus" else "$(touch /tmp/x) ~!id")
    assert (starved["user"], starved["findings"][0]["cause"]) == ("user1", "cpu_main")
    if source != "prometheus":
        assert [each["uuid"] for each in starved["devices"]] == [each["uuid"] for each in healthy["devices"]]
    assert bool(starved["findings"][0]["code"]) == (source == "no prolog")


@pytest.mark.parametrize("source", SOURCES)
def test_an_arrays_tasks_go_by_the_ids_that_users_see_and_add_up(day, source):
    tasks = [account(day, f"{day.ids.array}_{number}", source) for number in (0, 1)]
    assert [sum(each["lost_seconds"].values()) for each in tasks] == [within_the_aim(25)] * 2
    assert [each["held_seconds"] for each in tasks] == [within_the_aim(day.truths[each["id"]][0]) for each in tasks]
    whole = account(day, day.ids.array, source)
    assert whole["held_seconds"] == approx(sum(each["held_seconds"] for each in tasks), abs=2e-4)  # each is rounded
    assert sorted(each["name"] for each in whole["tasks"]) == [each["id"] for each in tasks]


@pytest.mark.parametrize("source", SOURCES)
def test_an_idle_allocation_comes_first_with_its_user(day, source):
    answer = json.loads(day.node.run(*GPUWHY, "jobs", "--by=user", "--json", *SOURCES[source]).stdout)
    first, finding = answer["jobs"][0], answer["jobs"][0]["findings"][0]
    assert (first["id"], first["user"], finding["cause"], finding["pattern"]) == (
        day.ids.idle,
        "user2",
        "idle",
        "allocated",
    )
    assert first["lost_seconds"] == {"idle": within_the_aim(75)}
    assert [(each["name"], each["jobs"]) for each in answer["users"]] == [("user2", 3), ("user1", 2)]


def test_a_user_asks_from_inside_their_allocation(day):
    for result in (day.asked, day.watched):
        (gpu,) = json.loads(result.stdout)["gpus"]
        assert (gpu["cause"], gpu["workloads"][0]["id"]) == ("cpu_main", day.ids.starved)
    assert json.loads(day.watched.stdout)["gpus"][0]["code"][0]["function"] == "prepare_the_batch"


def test_a_user_reads_their_own_jobs_and_of_others_only_the_metrics(day):
    assert account(day, day.ids.starved, "kit", user="user1")["user"] == "user1"
    (gpu,) = json.loads(day.others.stdout)["gpus"]
    assert (gpu["cause"], gpu["evidence"], gpu["job"]) == ("cpu_main", [], None)
    others = account(day, day.ids.starved, "kit", user="user2")
    assert (others["is_reduced"], others["findings"][0]["evidence"], others["timeline"]) == (True, [], [])


def test_the_owner_is_left_the_summary_and_root_follows_no_link(day):
    for user, job_id in (("user1", day.ids.starved), ("user2", f"{day.ids.array}_0"), ("user2", f"{day.ids.array}_1")):
        summary = day.node.home(user) / f"gpuwhy-{job_id}.txt"
        assert (summary.stat().st_uid, summary.read_text().splitlines()[0]) == (USERS[user], f"Job {job_id} of {user}")
        assert (" ran $(touch" if user == "user1" else " ran gpu_job.py") in summary.read_text()
    time.sleep(10)  # the idle job's epilog has tried by now
    assert (day.node.folder / "precious").read_text() == "root's"


def mail_for(day, job_id, state="COMPLETED"):
    return eventually((day.node.folder / f"mails/{job_id}.{state}").read_text, timeout=120)


def test_the_mail_gives_the_reason_beside_jobstats(day):
    text = mail_for(day, day.ids.starved)
    print(text)
    parts = (
        "To: user1",
        "Name=$(touch /tmp/x) ~!id Ended",
        "report of Jobstats",
        "It lost 3",
        "the main thread's CPU work",
        "Do: ",
    )
    assert [text.index(each) for each in parts] == sorted(text.index(each) for each in parts)
    assert f"Array {day.ids.array} of user2\n" in mail_for(day, day.ids.array)
    assert mail_for(day, day.ids.starved, "RUNNING").endswith("\n\n\n")


def test_without_a_prometheus_the_mail_asks_the_jobs_node(day):
    (day.node.folder / "etc/default/gpuwhy-slurm").write_text(f"{day.settings}JOBSTATS=none\n")
    text = mail_for(day, day.node.submit("user1", "sleep 12", "--mail-type=END"))
    print(text)
    assert all(each in text for each in (f"on the node {NAME} for", "1. The GPU is allocated, but no process uses it"))


def test_the_account_of_gpuwhy_run_survives_the_time_limit(day):
    """The job ignores SIGTERM, as one does that cannot finish its checkpoint in time."""
    node, home = day.node, day.node.home("user1")
    job = f"sh -c 'trap \"\" TERM; exec {sys.executable} {gpu_job.__file__} {node.folder} 600 0.3'"
    # Slurm kills a batch script's children, srun too, with no warning. So the log has the account only if gpuwhy is the
    # script itself or knows the limit, as it does from Slurm 23.02 on.
    foretold = "SLURM_JOB_END_TIME=$(($(date +%s) + 60))"
    starts = {"plain": "", "srun": "srun", "exec": "exec", "foretold": f"srun env {foretold}"}
    for name, start in starts.items():
        run = (
            f"{start} env {day.gpu_variables} {shlex.join(GPUWHY)} run --report {home}/{name}.json -- {job}; echo done"
        )
        node.submit("user1", run, "--time=1", f"--output={home}/{name}.log")
    eventually(lambda: not node.run("squeue", "--noheader").stdout, timeout=240)
    for name in starts:
        log, (saved,) = (home / f"{name}.log").read_text(), json.loads((home / f"{name}.json").read_text())["jobs"]
        print(log)
        assert ("DUE TO TIME LIMIT" in log, "Where its GPU time went" in log or name in ("plain", "srun")) == (
            True,
            True,
        )
        assert saved["held_seconds"] > 40


def test_without_gpuwhy_jobs_run_the_mail_is_sent_and_the_node_stays_up(day):
    (day.node.folder / "etc/default/gpuwhy-slurm").write_text(f"{day.settings}GPUWHY=/missing JOBSTATS=none\n")
    assert "COMPLETED" in mail_for(day, day.node.submit("user1", "true", "--mail-type=END"))
    assert {state for _, state in day.truths.values()} == {"COMPLETED"}
    assert (day.node.state(), day.node.run("ls", "/run/gpuwhy-slurm").stdout) == ("idle", "")
