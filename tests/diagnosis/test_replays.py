"""Recordings of the lab, replayed as `serve` would see them. A file's name starts with its true causes."""

import json
import subprocess
from itertools import groupby
from pathlib import Path

import pytest

from tests.support.processes import GPUWHY, eventually
from tests.support.replays import served

FOLDER = Path(__file__).parents[1] / "lab/recordings"
RECORDINGS = sorted(FOLDER.glob("*.gpuwhy"))
READ_LIMIT = FOLDER / "storage_read.read_limit_severe.gpuwhy"


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_the_true_cause_is_named_and_no_other(path):
    shown = [[gpu["cause"] for gpu in gpus] for gpus in served(path, 5)]
    for gpu, true_cause in enumerate(path.name.split(".")[0].split("+")):
        causes = [cause for cause, _ in groupby(each[gpu] for each in shown)]
        assert causes[-1] == true_cause
        assert set(causes) <= {"idle", "unknown", "starting", "none", true_cause}


def diagnose(*flags):
    return subprocess.check_output([*GPUWHY, "diagnose", f"--from={READ_LIMIT}", "--duration=5s", *flags], text=True)


def test_the_report_of_a_recording_has_its_note():
    report = diagnose()
    assert "Made-up GPU" in report
    assert "Bottleneck: storage reads, held by an I/O limit (high confidence)" in report


def test_the_json_has_the_public_fields():
    (gpu,) = json.loads(diagnose("--json"))["gpus"]
    assert set(gpu) >= {
        "gpu",
        "uuid",
        "busy_ratio",
        "confidence",
        "evidence",
        "action",
        "also",
        "ruled_out",
        "blind_spots",
    }
    assert (gpu["cause"], gpu["subsystem"], gpu["job"]["workers"]) == ("storage_read", "storage", 2)


def test_serve_replays_a_recording_and_says_so(serve):
    exporter = serve(f"--replay={READ_LIMIT}")
    scrape = exporter.scrape_when(lambda scrape: (scrape.get("gpu_lost_seconds_total", cause="storage_read") or 0) > 1)
    assert sum(scrape.by("gpu_bottleneck", "cause").values()) == 1
    assert scrape.get("gpu_bottleneck", cause="storage_read", subsystem="storage") == 1
    assert [
        (each.labels["cause"], each.labels["pattern"], each.value) for each in scrape.select("gpu_verdict_info")
    ] == [("storage_read", "io_limit", 1)]
    assert "Made-up GPU" in scrape.select("replay_info")[0].labels["note"]
    assert b"Made-up GPU" in exporter.fetch("/page/overview.json")[2]
    eventually(lambda: b"I/O limit" in exporter.fetch("/api/v1/diagnosis")[2])
