"""The one copied file, in another process, against the real exporter."""

import ast
import glob
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pytest import approx

from gpuwhy import client
from tests.nvml_double import H100
from tests.support.processes import GPUWHY, Process, eventually
from tests.support.tools import find

TRAINING = """
import time
from client import Reporter
reporter = Reporter(flops_per_token=1e9)
for _ in reporter.wrap(range(2400)):
    time.sleep(0.05)
    reporter.step(tokens=10_000)
"""


def oldest_python():
    in_pyenv = glob.glob(os.path.expanduser("~/.pyenv/versions/3.9*/bin/python"))
    candidates = filter(None, (*in_pyenv, find("python3.9")))
    return next((each for each in candidates if not subprocess.call([each, "-V"])), sys.executable)


def test_the_file_is_python_3_9_and_imports_only_the_standard_library():
    tree = ast.parse(Path(client.__file__).read_text(), feature_version=(3, 9))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in imports}
    assert {"socket"} < modules <= sys.stdlib_module_names


def test_a_job_that_starts_first_gets_its_mfu_beside_the_estimate(make_gpus, serve, cleanup, tmp_path):
    shutil.copy(client.__file__, tmp_path)
    name = f"@gpuwhy-test-{os.getpid()}-job"
    environment = {"GPUWHY_SOCKET": name, "PYTHONPATH": str(tmp_path)}
    job = cleanup.enter_context(Process((oldest_python(), "-S", "-c", TRAINING), tmp_path / "job.log", environment))
    gpus = make_gpus(H100 | {"pids": job.popen.pid}, H100 | {"pids": job.popen.pid + 1, "name": "NVIDIA Z900"})
    exporter = serve(f"--client.socket={name}", gpus=gpus)
    scrape = exporter.scrape_when(
        lambda each: each.get("gpu_mfu_ratio", method="reported") and each.get("gpu_tensor_activity_ratio", gpu=0)
    )
    assert scrape.by("gpu_mfu_ratio", "method", gpu=0) == {
        "reported": approx(scrape.get("training_tokens_per_second") / 989_000)
    }
    assert 0 < scrape.get("training_tokens_per_second", gpu=0) <= 200_000

    gpus.set(0, pids="")
    gpus.set(1, pids=job.popen.pid)
    eventually(lambda: "peak of NVIDIA Z900 is not known" in exporter.log)
    assert (exporter.log.count("is not known"), job.log) == (1, "")


@pytest.mark.parametrize(("path", "words"), [("file", "no socket"), ("file/below", "exists"), ("x" * 120, "too long")])
def test_a_socket_that_cannot_be_made_is_one_clear_error(tmp_path, path, words):
    (tmp_path / "file").write_text("precious")
    command = [*GPUWHY, "serve", "--web.listen-address=127.0.0.1:0", f"--client.socket={tmp_path / path}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, (tmp_path / "file").read_text()) == (2, "precious")
    assert words in result.stderr.splitlines()[-1]
    assert "Traceback" not in result.stderr
