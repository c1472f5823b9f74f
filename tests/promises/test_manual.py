"""The first promise: a program that follows a released manual keeps working. manual.py extracts what each shows."""

import argparse
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import bcrypt
import promql_parser
import pytest
import trustme
import yaml

from gpuwhy import client
from gpuwhy.cli.main import build_parser
from gpuwhy.errors import UserError
from gpuwhy.generate.alerts.catalogue import alert_names
from gpuwhy.generate.alerts.recording import records
from gpuwhy.generate.reference import declared_metrics
from gpuwhy.model.cause import Cause
from gpuwhy.settings.config import Config
from gpuwhy.settings.config_file import parse_config
from gpuwhy.sources.client.datagram import parse
from gpuwhy.web.access import load_access
from gpuwhy.web.dcgm import FIELDS
from tests.promises import release
from tests.promises.release import RELEASES, fields, kind, load, releases, restore_history, unannounced
from tests.support.chart import CHART, helm
from tests.support.host_tree import HostTree
from tests.support.processes import GPUWHY, Exporter, eventually
from tests.support.tools import ROOT

MANUALS = {folder.name: load(folder / "manual.json") for folder in releases()}
WITH_ACCOUNTS = RELEASES / "0.2.0"
# A period leaves these out unless it has them, and those of a stored history do not.
ONLY_FROM_RUN = {"jobs[].timeline[].memory_bytes", "jobs[].timeline[].rank_seconds"}
METRICS = {metric.name: (type(metric.kind).__name__.lower(), labels) for metric, labels in declared_metrics()}
each_manual = pytest.mark.parametrize("version", MANUALS)
# One process runs all commands, since starting one costs more than most of them do.
RUN_EACH = """
import contextlib, io, json, sys
from gpuwhy.cli.main import main
results = []
for words in json.load(sys.stdin):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as errors:
        results.append((main(words), out.getvalue(), errors.getvalue()))
print(json.dumps(results))
"""


def of_all(part):
    return sorted({each for manual in MANUALS.values() for each in manual[part]})


def run_each(commands, folder):
    lines = json.dumps([list(map(str, words)) for words in commands])
    return json.loads(subprocess.check_output([sys.executable, "-c", RUN_EACH], input=lines, cwd=folder, text=True))


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with Exporter(tmp_path_factory.mktemp("demo") / "log", "--demo") as exporter:
        exporter.job = eventually(lambda: json.loads(exporter.fetch("/api/v1/jobs")[2])["jobs"])[0]["id"]
        yield exporter


def test_a_break_passes_only_if_it_is_listed_and_the_changelog_names_it(tmp_path, monkeypatch):
    broken = ["--json", "GpuBottleneck", "GpuBottleneckSevere"]
    monkeypatch.setattr(release, "CHANGELOG", tmp_path / "CHANGELOG.md")
    assert unannounced(broken) == broken
    release.CHANGELOG.write_text("`GpuBottleneckSevere` is gone, and `--json` has a new field.")
    assert unannounced(broken) == ["--json", "GpuBottleneck"]


@each_manual
def test_each_command_parses_and_each_flag_exists(version):
    def flags(parser, command):
        for action in parser._actions:
            yield from (f"{command} {flag}" for flag in action.option_strings)
            for name, inner in action.choices.items() if isinstance(action, argparse._SubParsersAction) else ():
                yield from flags(inner, f"{command} {name}")

    parser, manual = build_parser(), MANUALS[version]
    broken = {f"{command} {flag}" for command, own in manual["flags"].items() for flag in own}
    broken -= set(flags(parser, "gpuwhy"))
    for command in manual["commands"]:
        try:
            assert "run" in parser.parse_args(shlex.split(command))
        except UserError:
            broken.add(f"gpuwhy {command}")
    assert unannounced(broken) == []


def test_the_commands_that_need_no_waiting_run(demo, tmp_path):
    """The manual's files, hosts and ids are replaced by stored ones, and a recording takes the place of watching."""
    job = restore_history(WITH_ACCOUNTS, tmp_path / "history")[0]["id"]
    recording = RELEASES / "0.1.0/io-limit.gpuwhy"
    (tmp_path / "gpuwhy.yml").write_text(MANUALS["0.1.0"]["configs"][0])
    in_their_place = {
        r"\S+\.gpuwhy|BEFORE|AFTER": recording,
        r"\S+\.html": WITH_ACCOUNTS / "report.html",
        r"\S+:19473": demo.address,
        r"(?<=--config.file=)\S+": "gpuwhy.yml",
        r"(?<=--out )\S+": "out",
        r"(?<=^job )\w+": job,
    }
    expected = {"diagnose": 'GPU 0|"gpus"|pid', "job": job, "jobs": "UTC", "compare": "Result", "generate": r"\.\w+\n"}
    commands = set()
    for command in of_all("commands"):
        name = command.split()[0]
        if name not in expected or re.search("--prometheus|--job|^job( --from|$)", command):
            continue
        for pattern, replacement in in_their_place.items():
            command = re.sub(pattern, shlex.quote(str(replacement)), command)
        words = shlex.split(command)
        words += ["--history.path=history"] * name.startswith("job")
        words += ["--from", recording] * (name == "diagnose" and not re.search("--from|--url", command))
        commands.add(tuple(words))
    assert {words[0] for words in commands} == set(expected)
    for words, (status, printed, errors) in zip(commands, run_each(commands, tmp_path), strict=True):
        assert status == 0, (words, errors)
        assert re.search("idle now" if "--idle" in words else expected[words[0]], printed), words


def test_run_starts_the_command_and_writes_its_report(tmp_path):
    (command,) = (each for each in of_all("commands") if "torchrun" in each)
    (tmp_path / "torchrun").write_text('#!/bin/sh\necho "$@"\nexit 3\n')
    (tmp_path / "torchrun").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    done = subprocess.run([*GPUWHY, *shlex.split(command)], cwd=tmp_path, env=environment, capture_output=True)
    assert (done.returncode, done.stdout) == (3, b"--nproc-per-node 8 train.py\n")
    assert (tmp_path / "job.html").read_text().startswith("<!doctype html>")


@each_manual
def test_each_route_answers(version, demo):
    routes = MANUALS[version]["routes"]
    assert "/metrics" in routes
    assert unannounced(route for route in routes if demo.fetch(route.replace("ID", demo.job))[0] != 200) == []


@each_manual
def test_each_metric_label_code_and_alert_is_still_there(version):
    manual, codes = MANUALS[version], {cause.value: cause.code for cause in Cause}
    broken = set(manual["alerts"]) - set(alert_names())
    broken |= {cause for cause, code in manual["codes"].items() if codes.get(cause) != code}
    broken |= {f"DCGM_FI_{name}" for name in manual["dcgm"] if name not in FIELDS}
    for name, (type_, *labels) in manual["metrics"].items():
        if name not in METRICS or METRICS[name][0] != type_:
            broken.add(name)
        else:
            broken |= {f"{name}{{{label}}}" for label in labels if label not in METRICS[name][1]}
    assert min(map(len, (manual["alerts"], manual["codes"], manual["metrics"]))) > 20
    assert unannounced(broken) == []


@pytest.mark.parametrize("query", of_all("queries"))
def test_a_query_selects_and_joins_by_what_is_exported(query):
    def check(node):
        """Returns the labels of the node's series, or None for those of a recording rule."""
        if isinstance(node, promql_parser.VectorSelector):
            if any(node.name in group for group in records(Config()).values()):
                return None
            labels = {"job", "instance", *METRICS[node.name][1]}
            assert {each.name for each in node.matchers.matchers} <= labels
            return labels
        parts = [getattr(node, name) for name in ("lhs", "rhs", "expr", "vector_selector") if hasattr(node, name)]
        sides = [each for each in map(check, parts + getattr(node, "args", [])) if each]
        if matching := getattr(getattr(node, "modifier", None), "matching", None):
            assert all(set(matching.labels) <= side for side in sides)
        return sides[0] if sides else None

    check(promql_parser.parse(query))


def test_each_documented_json_field_keeps_its_place_and_type(demo, tmp_path):
    def missing(promised, document):
        found = {}
        for path, value in fields(document):
            found.setdefault(path, set()).add(kind(value))
        # A null says nothing of a field's type.
        return {path for path, was in promised.items() if path not in found or (was and found[path] - {was, None})}

    commands, audit = {}, ("audit", *HostTree(tmp_path).flags)
    for version, manual in MANUALS.items():
        commands[version, "tuning"] = audit
        commands[version, "diagnosis"] = ("diagnose", "--from", RELEASES / version / "job.gpuwhy")
        if "accounts" in manual["json"]:
            job = restore_history(RELEASES / version, tmp_path / version)[0]["workload"]
            commands[version, "accounts"] = ("job", job, f"--history.path={version}")
    results = run_each([(*words, "--json") for words in commands.values()], tmp_path)
    printed = {name: json.loads(text) for name, (_, text, _) in zip(commands, results, strict=True)}
    routes = {"diagnosis": "/api/v1/diagnosis", "accounts": f"/api/v1/jobs/{demo.job}"}
    broken = set()
    for version, manual in MANUALS.items():
        for page, promised in manual["json"].items():
            broken |= missing(promised, printed[version, page]) - ONLY_FROM_RUN
            if page in routes:
                # What lies deeper depends on the job. Only the command has `jobs` beside `gpus`.
                outer = {path: was for path, was in promised.items() if path.count(".") < 2 and ".code" not in path}
                answer = json.loads(demo.fetch(routes[page])[2])
                broken |= missing(outer, {"jobs": []} | answer)
    assert unannounced(broken) == []


@each_manual
def test_each_example_of_a_config_takes_effect(version, tmp_path):
    assert len(MANUALS[version]["configs"]) > 3
    for example in MANUALS[version]["configs"]:
        assert parse_config(example, alert_names()) != Config(), example
    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.crt")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(tmp_path / "tls.crt")
    shutil.copy(tmp_path / "tls.crt", tmp_path / "tls.key")
    (example,), hashed = MANUALS[version]["web configs"], bcrypt.hashpw(b"made up", bcrypt.gensalt(4)).decode()
    (tmp_path / "web.yml").write_text(example.replace("$2y$10$...", hashed))
    access = load_access(tmp_path / "web.yml")
    assert (bool(access.tls), access.needs_certificate, access.users) == (True, True, {"prometheus": hashed})


@each_manual
def test_the_chart_takes_the_releases_values_and_the_files_to_install_exist(version):
    manual, now = MANUALS[version], dict(fields(yaml.safe_load((CHART / "values.yaml").read_text())))
    broken = {path for path, _ in fields(manual["chart values"]) if path not in now}
    assert unannounced(broken | {file for file in manual["files"] if not (ROOT / file).exists()}) == []
    (settings,) = manual["chart flags"]
    flags = [f"--set={each.replace('$IMAGE', 'registry.example/gpuwhy')}" for each in settings]
    result = helm("template", "gpuwhy", CHART, *flags, values=manual["chart values"])
    assert result.returncode == 0, result.stderr
    for shown in ("registry.example/gpuwhy:", "release: kube-prometheus-stack", "runtimeClassName: nvidia"):
        assert shown in result.stdout.replace('"', "")


@each_manual
def test_the_client_code_reports(version, monkeypatch, cleanup):
    """The frameworks are mocks here. `make frameworks` runs the callbacks in the real ones."""
    (loop, callbacks), name = MANUALS[version]["python"], f"gpuwhy-manual-{os.getpid()}"
    receiver = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK))
    receiver.bind(f"\0{name}")
    monkeypatch.setenv("GPUWHY_SOCKET", f"@{name}")
    batch = MagicMock(**{"numel.return_value": 4096, "__len__.return_value": 2})
    batch.to.return_value = batch
    exec(loop, {"loader": [batch] * 3, "due": True, "save": lambda: None})
    while not (report := parse(receiver.recv(4096), 1)).is_closed:
        pass
    progress = report.progress
    assert (progress.steps, progress.samples, progress.tokens) == (3, 6, 3 * 4096)
    assert progress.flops == 3 * 4096 * (6 * 7e9 + 12 * 32 * 32 * 128 * 4096)
    assert set(progress.phase_seconds) == {"data_wait", "copy", "checkpoint"}

    values = {"socket_path": f"@{name}", "flops_per_token": 1, "precision": "fp8", "gpu": "GPU-1", "peak_flops": 1e15}
    client.Reporter(**{each: values[each] for each in MANUALS[version]["reporter arguments"]}).close()

    made = []
    framework = SimpleNamespace(Trainer=lambda *_, callbacks: made.extend(callbacks))
    framework.TrainerCallback = framework.Callback = type("Callback", (), {})
    for module in ("transformers", "lightning", "lightning.pytorch"):
        monkeypatch.setitem(sys.modules, module, framework)
    # The client keeps the classes that it makes, and no other test may get these.
    cleanup.callback(lambda: [vars(client).pop(type(each).__name__) for each in made])
    exec(callbacks.replace("=...", "=1e9"), {"transformers": framework, "lightning": framework})
    assert [isinstance(each, framework.Callback) for each in made] == [True, True]
