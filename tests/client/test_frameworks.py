"""PyTorch's FLOP counter, Hugging Face's Trainer and Lightning, on a tiny model."""

import json
import os
import subprocess

import pytest
from pytest import approx

from gpuwhy.client import CHECKPOINTING, EVALUATING
from tests.support.tools import ROOT, unavailable

pytestmark = pytest.mark.frameworks


def run(what, folder, **environment):
    python = ROOT / ".venv-lab/bin/python"
    if not python.exists():
        unavailable("run `make frameworks`, which installs them")
    command = [python, ROOT / "tests/client/frameworks.py", what, folder]
    result = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_flops_helper_agrees_with_pytorchs_counter(tmp_path):
    (training, counted), (inference, counted_forward) = json.loads(run("flops", tmp_path))
    assert (training, inference) == approx((counted, counted_forward), rel=0.001)


@pytest.mark.parametrize("framework", ["hugging_face", "lightning"])
def test_a_callback_counts_training_and_times_only_fetches_and_saves(framework, serve, tmp_path):
    name = f"@gpuwhy-test-{os.getpid()}-{framework}"
    exporter = serve(f"--client.socket={name}")
    run(framework, tmp_path, GPUWHY_SOCKET=name)
    scrape = exporter.scrape_when(lambda scrape: scrape.get("training_steps_total") == 12)
    totals = [scrape.get(f"training_{each}_total") for each in ("samples", "tokens", "flops")]
    assert totals == [48, 48 * 32, 48 * 32 * 1000]
    phases = scrape.by("training_phase_seconds_total", "phase")
    # Loading sleeps for 0.48 s in all. Each evaluation, copy, logged loss and other callback seems to take 100 s.
    assert 0.48 <= phases["data_wait"] < 100
    assert 0 < phases["checkpoint"] < 100
    result = json.loads((tmp_path / "result.json").read_text())
    assert result["states"]["save"] == [CHECKPOINTING]
    assert result["states"]["evaluation"] == [EVALUATING]
    assert CHECKPOINTING not in result["states"]["step"]
    assert result["left"] == []
