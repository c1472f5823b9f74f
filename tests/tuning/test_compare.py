"""On the walkthrough's recordings: a job under an I/O limit twice, and then with the limit raised."""

import gzip
import json
import random
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from gpuwhy.cli.comparison_text import as_markdown, as_text
from gpuwhy.cli.options import open_recording
from gpuwhy.settings.config import Config
from gpuwhy.tuning.compare.changes import compare
from gpuwhy.tuning.compare.recordings import summarize_recording
from gpuwhy.tuning.compare.summary import Summary
from tests.support.processes import GPUWHY
from tests.support.tools import ROOT

RECORDINGS = Path(__file__).with_name("recordings")


def run(before, after, *flags):
    files = (each if isinstance(each, Path) else RECORDINGS / f"{each}.gpuwhy" for each in (before, after))
    return subprocess.run([*GPUWHY, "compare", *files, *flags], capture_output=True, text=True)


def summary(note="", hardware=None, settings=None, **slices):
    rest = {"seconds": 60, "lost": {}, "bottleneck": None}
    return Summary(note=note, slices=slices, hardware=hardware or {}, settings=settings or {}, **rest)


def test_a_fix_shows_with_what_changed_and_what_comes_next():
    result = run("before", "after", "--json", "--fail-on-regression")
    found = json.loads(result.stdout)
    assert (result.returncode, found["result"], found["decided_by"]) == (0, "better", "tokens_per_second")
    # 15 MiB/s are 3.75 batches of 4 MiB, each with 20,000 tokens and 50 ms on the GPU.
    assert found["measures"]["tokens_per_second"]["before"] == approx(75_000, rel=0.05)
    assert found["measures"]["busy_ratio"]["before"] == approx(0.1875, rel=0.1)
    assert found["lost_ratio"]["storage_read"] == {"before": approx(0.8, abs=0.08), "after": 0}
    assert found["next_bottleneck"]["cause"] == "cpu_loader"
    assert (list(found["differences"]), found["warnings"]) == (["I/O limit"], [])


def test_the_manual_shows_the_real_output():
    shown = "".join(f"    {line}".rstrip() + "\n" for line in run("before", "after").stdout.splitlines())
    assert shown in (ROOT / "docs/slow-job.md").read_text()


def test_the_same_job_twice_is_noise():
    found = json.loads(run("before", "before_again", "--json").stdout)
    assert {each["change"] for each in found["measures"].values()} == {"noise"}
    assert found["differences"] == {}


def test_a_regression_fails_only_on_request():
    assert run("after", "before").returncode == 0
    result = run("after", "before", "--fail-on-regression", "--markdown")
    assert result.returncode == 1
    assert "| tokens/s |" in result.stdout


def test_what_cannot_be_judged_does_not_pass(tmp_path):
    whole = (RECORDINGS / "before.gpuwhy").read_bytes()
    (tmp_path / "short").write_bytes(whole[: len(whole) // 5])
    result = run("before", tmp_path / "short", "--fail-on-regression")
    assert (result.returncode, "Cannot tell" in result.stdout, "cut off" in result.stdout) == (2, True, True)


def test_a_job_that_dies_does_not_pass(tmp_path):
    polls = [json.loads(line) for line in gzip.decompress((RECORDINGS / "after.gpuwhy").read_bytes()).splitlines()]
    for poll in polls[1:]:
        if poll["at"] > 27 and poll["source"] == "client":
            poll["reading"]["reports"] = []
    (tmp_path / "dies").write_bytes(gzip.compress("".join(f"{json.dumps(each)}\n" for each in polls).encode()))
    result = run("after", tmp_path / "dies", "--fail-on-regression")
    assert (result.returncode, "The job in AFTER ends before the recording does" in result.stdout) == (2, True)


@pytest.mark.parametrize("name", ["storage_read.read_limit_severe", "swap.swap_severe", "network.network_mild"])
def test_a_short_recording_has_the_cause_that_diagnose_names(name):
    found = summarize_recording(open_recording(ROOT / f"tests/lab/recordings/{name}.gpuwhy"), Config())
    assert found.bottleneck["cause"] == next(iter(found.lost)) == name.split(".")[0]


def test_noisy_runs_are_seldom_called_different_and_a_real_change_is():
    numbers = random.Random(0)

    def results(gain):
        pairs = [
            [summary(busy_ratio=[numbers.gauss(mean, 0.05) for _ in range(10)]) for mean in (0.5, 0.5 + gain)]
            for _ in range(400)
        ]
        return [compare(*pair)["result"] for pair in pairs]

    assert sum(each in ("better", "worse") for each in results(0)) <= 20
    assert results(-0.1).count("worse") >= 380


def test_more_work_on_a_less_busy_gpu_is_better():
    before, after = (summary(busy_ratio=[busy] * 3, steps_per_second=[rate] * 3) for busy, rate in ((0.9, 5), (0.6, 8)))
    assert compare(before, after)["result"] == "better"


def test_a_gpu_that_is_as_busy_does_not_show_that_nothing_has_changed():
    text = as_text(compare(summary(busy_ratio=[0.95] * 3), summary(busy_ratio=[0.95] * 3)))
    assert ("No change" in text, "Cannot tell the work done" in text) == (False, True)


def test_other_hardware_and_several_settings_are_warned_of():
    before = summary(hardware={"GPUs": "8 x A100"}, settings={"workers": "2", "MTU": "1500", "swap": "0 B"})
    after = summary(hardware={"GPUs": "8 x H100"}, settings={"workers": "8", "MTU": "9000"})
    assert [each.split(",")[0] for each in compare(before, after)["warnings"]] == [
        "The hardware differs",
        "2 settings differ",
    ]


def test_a_note_stays_text():
    found = compare(summary(note="\x1b[2J<img src=x> [a](b) @all |"), summary())
    assert "\x1b" not in as_text(found)
    assert "\\<img src=x\\> \\[a\\](b) @\u200ball \\|" in as_markdown(found)
