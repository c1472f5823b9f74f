"""Whatever one job, mount or reader of the log does costs only its own results, and never stops an exit."""

import fcntl
import json
import os
import re
import signal
import subprocess
import sys

import pytest

from gpuwhy.sources.processes import ProcessTable
from tests.nvml_double import H100, LOST
from tests.sources.stalling_fuse import job_on_fuse
from tests.support import gpu_job
from tests.support.made_up_hardware import add_process
from tests.support.processes import GPUWHY, Process, Scrape, children_of, eventually, fetch, free_port
from tests.support.sick_jobs import HOLDS_ITS_MEMORY_MAP


def start_sleepy_job(cleanup, folder, gpus, rank):
    variables = gpus.environment | {"LOCAL_RANK": str(rank), "GPUWHY_SOCKET": "@none"}
    return cleanup.enter_context(
        Process((sys.executable, gpu_job.__file__, folder, 600, 0.3), folder / "log", variables)
    )


def verdicts_when(exporter, condition):
    def check():
        gpus = json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"]
        assert condition(*gpus), gpus
        return gpus

    return eventually(check)


def test_a_job_on_a_dead_mount_costs_only_its_own_verdict(make_gpus, serve, cleanup, tmp_path):
    gpus = make_gpus(*gpu_job.gpus_for(tmp_path, 1, H100), H100 | {"utilization": 30, "pids": ""})
    exporter = serve("--collector.stacks", gpus=gpus)
    sick = cleanup.enter_context(job_on_fuse(tmp_path / "mount", "write", HOLDS_ITS_MEMORY_MAP))
    gpus.set(1, pids=int(eventually(lambda: sick.log)))
    verdicts_when(exporter, lambda _, own: "dead mount" in str(own["blind_spots"]))
    # It starts only now, so that no earlier reading can stand in for its verdict.
    job = start_sleepy_job(cleanup, tmp_path, gpus, 0)
    healthy, _ = verdicts_when(exporter, lambda other, _: other["cause"] == "application" and other["code"])
    assert (healthy["job"]["pid"], healthy["workloads"][0]["user"]) == (job.popen.pid, "root")
    exporter.scrape_when(lambda scrape: all(scrape.by("source_up", "source").values()))
    exporter.popen.terminate()
    assert exporter.popen.wait(20) == 0


def test_a_stranger_whose_stat_file_blocks_hides_nobodys_children(tree):
    for pid in (70, 71, 72):
        add_process(tree, pid, parent=69)
    tree.block("proc/71/stat")
    process_table = ProcessTable(f"{tree.root}/proc")
    eventually(lambda: process_table.children_of(69) == [70, 72])
    tree.unblock("proc/71/stat", (tree.root / "proc/70/stat").read_text())
    eventually(lambda: process_table.children_of(69) == [70, 71, 72])


def test_a_crowded_gpu_takes_only_its_share_of_the_watching(make_gpus, serve, cleanup, tmp_path):
    crowd = [cleanup.enter_context(Process(("sleep", 600), tmp_path / "log")).popen.pid for _ in range(70)]
    crowded = H100 | {"utilization": 30, "pids": " ".join(map(str, crowd))}
    gpus = make_gpus(crowded, *gpu_job.gpus_for(tmp_path, 8, H100)[1:])
    start_sleepy_job(cleanup, tmp_path, gpus, 7)
    found = verdicts_when(serve(gpus=gpus), lambda *each: each[7]["cause"] == "application" and each[0]["job"])
    assert any(each.startswith("62 of its 70 processes") for each in found[0]["blind_spots"])


def beside_a_mount(cleanup, tree, stalled, *words):
    """Runs gpuwhy in the mount namespace of a FUSE mount."""
    tree.write("proc/1/mountinfo", "1 0 8:1 / / rw - ext4 sda1 rw\n2 1 0:99 / /data rw - fuse.rclone test rw")
    code = f"os.execv(sys.executable, {[*GPUWHY, *words, *tree.flags, '--no-collector.nvml']!r})"
    return cleanup.enter_context(job_on_fuse(tree.root / "rootfs/data", stalled, code))


def scrape_of(exporter):
    return Scrape(fetch(re.search(r"http://\S+/", f"{exporter.log} http://127.0.0.1:0/")[0] + "metrics")[2].decode())


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_server_that_never_answers_statfs_shows_as_stuck_and_stops_no_exit(ending, cleanup, tree):
    exporter = beside_a_mount(cleanup, tree, "statfs", "serve", "--web.listen-address=127.0.0.1:0", "--window=5s")
    eventually(lambda: (scrape_of(exporter).get("source_errors_total", source="filesystem") or 0) >= 3)
    scrape = scrape_of(exporter)
    assert scrape.by("filesystem_stuck", "mountpoint") == {"/": 0, "/data": 1}
    assert all(scrape.by("source_up", "source").values())
    assert len(children_of(exporter.popen.pid)) == 1
    exporter.popen.send_signal(ending)
    assert exporter.popen.wait(20) == (0 if ending == signal.SIGTERM else -ending)


def test_diagnose_ends_beside_such_a_server(cleanup, tree):
    add_process(tree, 70)
    command = beside_a_mount(cleanup, tree, "statfs", "diagnose", "--duration=5s", "--pid=70")
    assert command.popen.wait(60) == 0


def test_an_audit_of_data_on_such_a_server_ends(cleanup, tree):
    command = beside_a_mount(cleanup, tree, "lookup", "audit", f"--data={tree.root}/rootfs/data/set")
    assert command.popen.wait(90) == 0
    assert command.log.count("/set: no answer within 10 s") == 2


def test_a_server_that_answers_has_its_own_figures(cleanup, tree):
    exporter = beside_a_mount(cleanup, tree, "read", "serve", "--web.listen-address=127.0.0.1:0")
    eventually(lambda: scrape_of(exporter).select("filesystem_size_bytes", fstype="fuse.rclone"))
    names = ("size_bytes", "used_bytes", "available_bytes", "inodes", "free_inodes")
    found = [scrape_of(exporter).get(f"filesystem_{name}", fstype="fuse.rclone") for name in names]
    assert found == [1000 * 1024, 800 * 1024, 150 * 1024, 50, 40]


def test_a_log_that_nobody_reads_holds_nothing_up(make_gpus, cleanup):
    gpus, port, (reader, writer) = make_gpus(H100, H100), free_port(), os.pipe()
    for each in (reader, writer):
        cleanup.callback(os.close, each)
    os.write(writer, bytes(fcntl.fcntl(writer, fcntl.F_GETPIPE_SZ)))
    command = (*GPUWHY, "serve", f"--web.listen-address=127.0.0.1:{port}", "--window=5s")
    exporter = cleanup.enter_context(subprocess.Popen(command, stderr=writer, env=os.environ | gpus.environment))
    cleanup.callback(exporter.kill)

    def gpus_up():
        return Scrape(fetch(f"http://127.0.0.1:{port}/metrics")[2].decode()).by("gpu_up", "gpu")

    eventually(lambda: gpus_up() == {"0": 1, "1": 1})
    gpus.set(1, fault=LOST)
    eventually(lambda: gpus_up() == {"0": 1, "1": 0})
    exporter.terminate()
    assert exporter.wait(20) == 0


WITH_ERRORS = """
from gpuwhy.cli.main import main
from gpuwhy.diagnosis import procedure
from gpuwhy.signals import host_facts
from gpuwhy.web import trend
host_facts.interface_signals = trend.Trend.add = lambda *_: 1 / 0
procedure.pipeline_of = lambda facts: 1 / facts.gpu.gpu and None
raise SystemExit(main())
"""


def test_an_error_of_its_own_costs_only_that_part_and_is_logged_once(tree, make_gpus, serve):
    idle = H100 | {"pids": "", "utilization": 0}
    exporter = serve(*tree.flags, gpus=make_gpus(idle, idle), command=(sys.executable, "-c", WITH_ERRORS))
    failed, _ = verdicts_when(exporter, lambda *gpus: [each["cause"] for each in gpus] == ["unknown", "idle"])
    assert "gpuwhy itself failed" in failed["blind_spots"][0]
    scrape = exporter.scrape_when(lambda scrape: (scrape.get("internal_errors_total", part="page") or 0) > 1)
    assert {part for part, count in scrape.by("internal_errors_total", "part").items() if count} == {
        "interfaces",
        "page",
        "verdict",
    }
    assert (scrape.get("swap_used_bytes"), exporter.log.count("level=error")) == (2**20, 3)
