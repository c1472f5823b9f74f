"""The second promise: whatever users stored with a release opens whole in every later one."""

import gzip
import json
import os
import socket
import subprocess
from dataclasses import asdict, fields, is_dataclass

import pytest
from pytest import approx

from gpuwhy import client
from gpuwhy.cli.options import open_recording
from gpuwhy.errors import UserError
from gpuwhy.generate.alerts.catalogue import alert_names
from gpuwhy.history.documents import as_json, parse_answer
from gpuwhy.history.query import Query
from gpuwhy.history.store import Store
from gpuwhy.report.html import data_in
from gpuwhy.settings.config_file import load_config
from gpuwhy.sources.client.datagram import parse
from gpuwhy.tuning.compare.reports import summarize_report
from tests.history.accounts import BY_USER
from tests.promises.release import RELEASES, load, restore_history, unannounced
from tests.support.processes import GPUWHY

ALERTS = alert_names()


def each(pattern):
    files = sorted(RELEASES.glob(f"*/{pattern}"))
    assert files
    return pytest.mark.parametrize("file", files, ids=lambda file: str(file.relative_to(RELEASES)))


def losses(written, read, path=""):
    """Yields the path of each written value that was not read back. What was read may hold more fields."""
    if isinstance(written, dict) and (isinstance(read, dict) or is_dataclass(read)):
        pairs = read.items() if isinstance(read, dict) else ((f.name, getattr(read, f.name)) for f in fields(read))
        values = {str(key): value for key, value in pairs}
        for key, value in written.items():
            yield from losses(value, values[key], f"{path}.{key}") if key in values else [f"{path}.{key}"]
    elif isinstance(written, list) and isinstance(read, list | tuple) and len(written) == len(read):
        for pair in zip(written, read, strict=True):
            yield from losses(*pair, f"{path}[]")
    elif written != read:
        yield path


def whole(account):
    """The stored fields, which the public JSON need not show, and the figures that are derived from them."""
    return as_json(account) | asdict(account)


@each("*.gpuwhy")
def test_a_recording_opens_whole(file):
    header, *written = map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    recording = open_recording(file)
    assert list(losses(header, recording.header)) == []
    assert list(losses(written, list(recording.polls()))) == []
    assert sum("reading" in poll for poll in written) > 20


@each("config.yml")
def test_a_config_with_every_key_gives_the_same_settings(file):
    written, read = load(file.with_name("config-as-read.json"))["config"], load_config(file, ALERTS)
    lost = {path.removeprefix(".alerts.severity.") for path in losses(written, read.model_dump(mode="json"))}
    # These are told their successors, which tests/test_config_file.py checks.
    assert lost <= {"GpuBottleneck", "GpuBottleneckSevere"}


@each("config-as-read.json")
def test_each_spelling_of_a_quantity_keeps_its_value_or_is_refused_as_announced(file, tmp_path):
    refused = []
    for line, value in load(file)["spellings"].items():
        (tmp_path / "config.yml").write_text(f"thresholds:\n  {line}", "utf-8")
        try:
            assert getattr(load_config(tmp_path / "config.yml", ALERTS).thresholds, line.partition(":")[0]) == value
        except UserError:
            refused.append(line)
    assert unannounced(refused) == []


@each("history.sql")
@pytest.mark.parametrize("is_migrated", [False, True])
def test_a_history_opens_whole(file, tmp_path, is_migrated):
    written = restore_history(file.parent, tmp_path)
    assert len(written) > 1
    (store := Store(tmp_path)).check()
    if is_migrated:
        store.save({}, 0, 1e9)
    before = store.path.read_bytes()
    for account in written:
        (read,) = store.answer(Query(id=account["id"])).jobs
        assert list(losses(account, whole(read))) == []
    (user,) = store.answer(Query(asks=BY_USER)).users
    assert user.lost == approx(sum(sum(account["lost_seconds"].values()) for account in written), abs=0.01)
    assert user.findings.keys() >= {it["pattern"] or it["cause"] for it in written[0]["findings"]}
    assert store.path.read_bytes() == before


@each("report.*")
def test_a_report_opens_whole_for_compare(file):
    text = data_in(file.read_text()) or file.read_text()
    (written,), (read,) = json.loads(text)["jobs"], parse_answer(text).jobs
    assert list(losses(written, whole(read))) == []
    # The job takes 4 steps a second, or fewer on a busy machine. Each has 1,000 tokens of 1e9 FLOPs.
    slices, rate = summarize_report(file).slices, written["counts"]["tokens"] / written["counts"]["step_seconds"]
    assert 2000 < rate <= 4000
    assert slices["tokens_per_second"] == approx([rate] * len(slices["tokens_per_second"]), rel=0.3)
    assert slices["mfu_ratio_reported"][0] == approx(rate * 1e9 / 989e12, rel=0.3)


@each("datagram.bin")
def test_a_datagram_of_a_copied_client_is_read_whole(file):
    report = parse(file.read_bytes(), 1)
    assert (report.wanted_gpu, report.precision, report.peak_flops) == ("GPU-made-up-0", "fp8", 1e15)
    assert (report.is_closed, report.is_checkpointing) == (True, False)
    progress = report.progress
    assert (progress.steps, progress.samples, progress.tokens, progress.flops) == (3, 12, 300, 600)
    assert progress.phase_seconds == {"data_wait": 0.5, "copy": 0.25, "checkpoint": 2}
    assert (report.step_times.count, report.step_times.buckets[-1]) == (2, (60, 2))


def test_the_clients_wire_format(monkeypatch):
    """A new client may report to an old exporter. These bytes spell out the first version."""
    head = b"gpuwhy\0\1" + bytes(8) + b"GPU-1".ljust(64, b"\0") + b"fp8".ljust(8, b"\0") + bytes(8)
    numbers = {0: "0000", 1: "f03f", 2: "0040", 3: "0840", 6: "1840", -1: "f0bf"}
    totals = b"".join(bytes(6) + bytes.fromhex(numbers[each]) for each in (0, 1, 2, 3, 6, -1, -1, -1))
    datagram = head + bytes(4) + totals + bytes(13 * 8)
    assert parse(datagram + b"a later version's addition", 1).progress.flops == 6

    monkeypatch.delenv("RANK", raising=False)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        name = f"gpuwhy-wire-{os.getpid()}"
        receiver.bind(f"\0{name}")
        with client.Reporter(f"@{name}", flops_per_token=2, precision="fp8", gpu="GPU-1") as reporter:
            reporter.step(tokens=3, samples=2)
            sent = receiver.recv(4096)
    # Bytes 8 to 11 number the reporters of a process.
    assert (sent[:8] + bytes(4) + sent[12:]).startswith(datagram)


def test_an_old_recording_still_gives_its_cause():
    recording = RELEASES / "0.1.0/io-limit.gpuwhy"
    found = json.loads(subprocess.check_output([*GPUWHY, "diagnose", "--json", "--from", recording]))
    assert [gpu["cause"] for gpu in found["gpus"]] == ["storage_read"]
