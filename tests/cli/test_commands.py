import json
import os
import re
import socket
import subprocess
import sys

import pytest

from gpuwhy import __version__
from gpuwhy.runtime.collectors import COLLECTORS
from gpuwhy.runtime.sources import all_sources
from gpuwhy.settings.config import Config
from tests.support.processes import GPUWHY
from tests.support.tools import ROOT


def gpuwhy(*arguments, **options):
    return subprocess.run([*GPUWHY, *arguments], capture_output=True, text=True, timeout=60, **options)


def assert_refused(result, message):
    assert result.returncode == 2
    (line,) = result.stderr.splitlines()
    assert message in line


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--config.file=missing.yml", "cannot read missing.yml: No such file or directory; give --config.file"),
        ("--config.file=.", "Is a directory"),
        ("--config.file=bad.yml", "write 0.65 or 65%"),
        ("--config.file=\x1b[2J\n", r"\x1b[2J\n"),
        ("--window=2s", "write 5s to 10m"),
        ("--window=30", "needs a unit"),
        ("--web.listen-address=19473", "write it like :19473"),
        ("--web.listen-address=127.0.0.1:70000", "write it like :19473"),
        ("--path.procfs=/no/such", "not a folder"),
        ("--collector.gpu", "see `gpuwhy serve --help`"),
    ],
)
def test_bad_input_gets_one_line(tmp_path, flag, message):
    (tmp_path / "bad.yml").write_text("thresholds:\n  mfu: 65\n")
    assert_refused(gpuwhy("serve", "--web.listen-address=127.0.0.1:0", flag, cwd=tmp_path), message)


def test_a_taken_port_gets_one_line():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = gpuwhy("serve", f"--web.listen-address={address}")
    assert_refused(result, f"cannot listen on {address}: Address already in use; stop the program")


def test_an_unwritable_output_folder_gets_one_line(tmp_path):
    (tmp_path / "file").touch()
    assert_refused(gpuwhy("generate", "alerts", "--out", tmp_path / "file"), "give --out a folder")


@pytest.mark.parametrize(
    ("flag", "message"), [("--pid=99999999", "there is no process 99999999"), ("--from=/no/such", "it is not a file")]
)
def test_diagnose_refuses_in_one_line(flag, message):
    assert_refused(gpuwhy("diagnose", flag), message)


def test_diagnose_without_a_gpu_says_so_and_succeeds():
    result = gpuwhy("diagnose", "--no-collector.nvml")
    assert (result.returncode, result.stdout[:16]) == (0, "No GPU was found")


def test_a_closed_pipe_loses_no_file_and_gives_no_traceback(tmp_path):
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run(
        [*GPUWHY, "generate", "alerts", f"--out={tmp_path}"], stdout=writing, stderr=subprocess.PIPE
    )
    os.close(writing)
    assert (result.stderr, len(list(tmp_path.iterdir()))) == (b"", len(list((ROOT / "alerts").iterdir())))


def test_version():
    assert gpuwhy("--version").stdout == f"gpuwhy {__version__}\n"


def test_help_imports_no_heavy_library():
    code = "import sys; from gpuwhy.cli.main import build_parser; build_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"fastapi", "pydantic", "pynvml", "prometheus_client", "yaml", "gpuwhy.sources"} & set(modules)


def test_a_recording_can_tell_the_sources_apart():
    sources = all_sources(Config, 30)
    assert [each.name for each in sources if not re.fullmatch("[a-z]+", each.name)] == []
    assert len({each.reading for each in sources}) == len(COLLECTORS)


def test_a_collector_can_be_switched_off_and_logs_can_be_json(serve, tree):
    exporter = serve(*tree.flags, "--no-collector.rdma", "--no-collector.nvml", "--log.format=json")
    scrape = exporter.scrape()
    assert set(scrape.by("source_state", "source")) == set(COLLECTORS) - {"rdma", "nvml", "stacks"}
    assert scrape.select("rdma_state") == []
    assert [json.loads(line)["level"] for line in exporter.log.splitlines()] == ["info"]


def test_generating_again_keeps_a_sites_receivers(tmp_path):
    main, new = tmp_path / "alertmanager.yml", tmp_path / "alertmanager.yml.new"
    for _ in range(2):
        assert gpuwhy("generate", "alertmanager", "--out", tmp_path).returncode == 0
    shipped = main.read_text()
    assert not new.exists()
    main.write_bytes(b"the site's own \xff")
    assert "alertmanager.yml is left as it is" in gpuwhy("generate", "alertmanager", "--out", tmp_path).stdout
    assert (main.read_bytes(), new.read_text()) == (b"the site's own \xff", shipped)
