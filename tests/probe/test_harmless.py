"""Real PyTorch does the same with the probe as without it. GPUWHY_TEST_PYTHON names another Python that has it."""

import json
import os
import select
import subprocess
from pathlib import Path

import pytest

from gpuwhy.runtime.wrapper.job import with_the_probe
from gpuwhy.sources.client.datagram import parse
from gpuwhy.sources.client.listener import Listener
from tests.support.tools import ROOT

pytestmark = pytest.mark.frameworks
PYTHON = os.environ.get("GPUWHY_TEST_PYTHON", ROOT / ".venv-lab/bin/python")


@pytest.fixture
def run(tmp_path, cleanup):
    """Gives what a script prints, and the last report."""
    listener = Listener(name := f"@gpuwhy-test-{os.getpid()}-harmless")
    cleanup.callback(listener.close)
    plain = {**os.environb, b"GPUWHY_RUN_SOCKET": name.encode()}

    def run(script, probes=True):
        command, reports = [PYTHON, Path(__file__).with_name(script)], [None]
        environment = with_the_probe(plain) if probes else plain
        with (
            (tmp_path / "seen").open("w") as file,
            subprocess.Popen(command, env=environment, cwd=tmp_path, stdout=file) as job,
        ):
            while job.poll() is None:
                select.select([listener.socket], [], [], 0.1)
                reports.extend(parse(each[0], 1) for each in iter(listener.receive, None))
        reports.extend(parse(each[0], 1) for each in iter(listener.receive, None))
        return json.loads((tmp_path / "seen").read_text()), reports[-1]

    return run


def test_losses_graphs_imports_and_checkpoints_are_the_same(run, tmp_path):
    (without, _), (seen, last) = run("harmless.py", probes=False), run("harmless.py")
    assert seen == without
    assert b"gpuwhy" not in (tmp_path / "checkpoint.pt").read_bytes()
    assert (last.is_closed, last.progress.steps, last.progress.samples, last.clock.saving.count) == (True, 15, 60, 2)
    assert last.settings.items() >= {"autocast": "bfloat16", "batch_size": "4", "num_workers": "0"}.items()
    assert "probe_failure" not in last.settings


def test_blocks_without_gradients_and_writes_are_timed_as_the_job_times_them(run):
    timed, last = run("unannounced.py")
    for name, pauses in (("evaluating", last.clock.evaluating), ("saving", last.clock.saving)):
        assert (pauses.count, pauses.seconds) == (len(timed[name]), pytest.approx(sum(timed[name]), abs=0.15)), name


def test_a_library_that_is_imported_before_torch_is_hooked_too():
    code = "import safetensors.torch; print(hasattr(safetensors.torch.save_file, '__wrapped__'))"
    python = ROOT / ".venv-lab/bin/python"
    assert subprocess.check_output([python, "-c", code], env=with_the_probe(os.environb)) == b"True\n"
