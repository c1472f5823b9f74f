"""A real exporter and real processes on stand-in GPUs."""

import json
import signal
import socket
import sys

import pytest

from gpuwhy.cli.main import main
from gpuwhy.sources.local_socket import local_socket_name
from tests.nvml_double import H100
from tests.support import gpu_job
from tests.support.processes import Process, eventually, free_port


@pytest.fixture
def gpuwhy(capsys):
    def run(*words):
        status, printed = main(list(map(str, words))), capsys.readouterr()
        assert status == (2 if printed.err else 0)
        return printed.err or (json.loads(printed.out) if "--json" in words else printed.out)

    return run


def test_a_running_jobs_account_survives_sigkill_and_ends_with_the_job(make_gpus, serve, cleanup, tmp_path, gpuwhy):
    gpus, history = make_gpus(*gpu_job.gpus_for(tmp_path, 1, H100)), f"--history.path={tmp_path}/history"
    command = (sys.executable, gpu_job.__file__, tmp_path, 600, 0.3)
    job = cleanup.enter_context(Process(command, tmp_path / "job.log", gpus.environment | {"GPUWHY_SOCKET": "@none"}))

    def account(source, is_ready):
        def check():
            answer = gpuwhy("jobs", source, "--json")
            assert isinstance(answer, dict), answer
            (found,) = answer["jobs"] or [None]
            return found and is_ready(found) and found

        return eventually(check)

    first = serve(history, gpus=gpus)
    saved = account(history, lambda found: found["lost_seconds"])
    first.popen.send_signal(signal.SIGKILL)
    first.popen.wait()
    second = serve(history, gpus=gpus)
    url = f"--url={second.address}"
    resumed = account(url, lambda found: found["held_seconds"] > saved["held_seconds"] + 7)
    assert (resumed["id"], resumed["ended"], resumed["unwatched_seconds"] > saved["unwatched_seconds"]) == (
        f"pid-{job.popen.pid}",
        None,
        True,
    )
    assert resumed["started"] == pytest.approx(saved["started"], abs=5)
    second.scrape_when(lambda scrape: scrape.get("workload_gpu_held_seconds_total"))

    job.popen.kill()
    assert " ran gpu_job.py" in gpuwhy("job", resumed["id"], url, "--wait=60s")
    second.popen.terminate()
    second.popen.wait()
    assert account(history, lambda found: found["ended"])["held_seconds"] >= resumed["held_seconds"]
    assert gpuwhy("job", "4711", history).startswith(
        f"gpuwhy: there is no job 4711 in {tmp_path}/history/history.sqlite"
    )
    assert "cannot reach" in gpuwhy("jobs", url)


def test_a_damaged_history_does_not_disturb_the_metrics(serve, tmp_path, gpuwhy):
    (tmp_path / "history.sqlite").write_text("These are someone's notes.")
    exporter = serve(f"--history.path={tmp_path}")
    assert exporter.scrape_when(lambda scrape: scrape.get("history_state", state="damaged")).state("cpu") == "ok"
    assert "is damaged" in exporter.log
    assert "is damaged" in gpuwhy("jobs", f"--url={exporter.address}")
    assert "is damaged" in gpuwhy("jobs", f"--history.path={tmp_path}")
    assert [exporter.fetch(f"/api/v1/jobs?{each}")[0] for each in ("since=7", "limit=0", "by=x", "since=7d")] == [
        400,
        400,
        400,
        200,
    ]


def test_a_local_socket_counts_only_for_the_user_who_has_the_port(cleanup, gpuwhy):
    port = free_port()
    cleanup.enter_context(socket.create_server(local_socket_name(port), family=socket.AF_UNIX))
    assert "Connection refused" in gpuwhy("jobs", f"--url=127.0.0.1:{port}")
