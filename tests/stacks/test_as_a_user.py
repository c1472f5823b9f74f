"""The commands on a real job with a planted line. Its GPU is the stand-in."""

import gzip
import json
import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.nvml_double import H100
from tests.support.confined import NOBODY, as_user
from tests.support.processes import GPUWHY, eventually
from tests.support.tools import ROOT, tool
from tests.web.test_page import QUIET

PLANTED = "time.sleep(0.2)  # `<img src=x>` \x1b[2J"
SHOWN = PLANTED.replace("\x1b", "\\x1b")
JOB = f"""
    import ctypes, time
    ctypes.CDLL("libnvidia-ml.so.1")
    secret = "hunter" + "2"
    def finish_step():
        {PLANTED}
    print("ready", flush=True)
    while True:
        finish_step()
"""
USER = 61234
CAPABILITIES = re.search("AmbientCapabilities=(.*)", (ROOT / "deploy/systemd/capabilities.conf").read_text())[1].split()


@pytest.fixture
def gpus(make_gpus, start_job, tmp_path, nvml_library):
    double = make_gpus(H100 | {"utilization": 20, "pids": ""})
    job = start_job(JOB, as_user(USER, visible=[tmp_path, nvml_library]), environment=double.environment)
    double.set(0, pids=job.pid)
    return double


def gpuwhy(gpus, *words, user=()):
    return subprocess.check_output([*user, *GPUWHY, *map(str, words)], env=os.environ | gpus.environment, text=True)


def served(exporter):
    return json.loads(exporter.fetch("/api/v1/diagnosis")[2])["gpus"][0]


@pytest.mark.alone
def test_diagnose_without_root(gpus, tmp_path, nvml_library):
    def diagnose(uid, capabilities):
        user = as_user(uid, capabilities, [tmp_path, nvml_library])
        return json.loads(gpuwhy(gpus, "diagnose", "--json", "--no-collector.client", user=user))["gpus"][0]

    with ThreadPoolExecutor() as pool:
        owner, capable, stranger = pool.map(diagnose, (USER, NOBODY, NOBODY), ((), CAPABILITIES, ()))
    yama = Path("/proc/sys/kernel/yama/ptrace_scope")
    for gpu in (capable,) if yama.exists() and int(yama.read_text()) else (capable, owner):
        assert [(each["function"], each["line"], each["source"]) for each in gpu["code"]] == [("finish_step", 6, SHOWN)]
    assert stranger["code"] == []
    assert sum(each.startswith("the job's code: gpuwhy may not read") for each in stranger["blind_spots"]) == 1


def test_serve_shows_code_only_when_it_is_switched_on_and_never_in_a_metric(gpus, serve):
    plain, exporter = serve(gpus=gpus), serve("--collector.stacks", gpus=gpus)
    assert eventually(lambda: served(exporter)["code"])[0]["source"] == SHOWN
    assert not re.search("train.py|finish_step|time.sleep", exporter.scrape().text + exporter.log)
    eventually(lambda: served(plain)["pattern"] == "sleep")
    assert (served(plain)["code"], served(plain)["blind_spots"]) == ([], [])

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=tool("chromium", "chromium-browser"), args=QUIET).new_page()
        page.goto(f"http://{exporter.address}/")
        expect(page.locator(".place code")).to_have_text(SHOWN)
        expect(page.locator("#gpus")).to_contain_text("Up to 5.4 times faster")
        assert page.locator("img").count() == 0


@pytest.mark.alone
def test_a_recording_holds_stacks_only_when_asked_and_says_so(gpus, serve, tmp_path):
    plain, file = tmp_path / "plain.gpuwhy", tmp_path / "stacks.gpuwhy"
    with subprocess.Popen([*GPUWHY, "record", plain, "--duration=16s"], env=os.environ | gpus.environment):
        assert "holds Python stacks" in gpuwhy(gpus, "record", file, "--duration=16s", "--collector.stacks")
    assert b"finish_step" not in gzip.decompress(plain.read_bytes())
    assert (b"hunter2" in gzip.decompress(file.read_bytes()), file.stat().st_mode & 0o077) == (False, 0)

    report = gpuwhy(gpus, "diagnose", "--from", file)
    assert "holds Python stacks" in report
    assert re.search(
        rf"^  train.py:6 in finish_step   {re.escape(SHOWN)}   \d+% of the main thread's time$", report, re.M
    )
    assert "finish_step" not in gpuwhy(gpus, "diagnose", "--from", file, "--no-collector.stacks")

    without, with_them = (serve(f"--replay={file}", *flags) for flags in ([], ["--collector.stacks"]))
    eventually(lambda: served(with_them)["code"])
    assert served(without)["code"] == []
