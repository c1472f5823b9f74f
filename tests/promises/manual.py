"""Extracts what a release's manual shows. The release itself tells its own names from those of other programs."""

import ast
import contextlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from markdown_it import MarkdownIt

from tests.promises.release import fields, kind, save
from tests.support.host_tree import HostTree
from tests.support.processes import GPUWHY

_FOR_DEVELOPERS = ("development", "testing", "figures")
# The heading in docs/api.md for each kind of JSON. The keys are those of the earlier releases.
_JSON_HEADINGS = {"diagnosis": "Verdicts", "accounts": "Accounts", "tuning": "Audits"}
_PLACEHOLDERS = {"PID": "1", "PATH": "data"}
_ASK_THE_PARSER = """
import json, sys
from gpuwhy.cli.main import build_parser
from gpuwhy.errors import UserError

def flags(parser, command):
    yield command, [flag for action in parser._actions for flag in action.option_strings]
    for action in parser._actions:
        for name, inner in getattr(action, "_name_parser_map", {}).items():
            yield from flags(inner, f"{command} {name}")

def parses(words):
    try:
        return "--help" not in words and "run" in build_parser().parse_args(words)
    except UserError:
        return False

print(json.dumps([dict(flags(build_parser(), "gpuwhy")), [words for words in json.load(sys.stdin) if parses(words)]]))
"""


def write(source, folder):
    files = [source / "README.md", *sorted(source.glob("docs/*.md"))]
    pages = {file.stem: file.read_text() for file in files if file.stem not in _FOR_DEVELOPERS}
    text = "\n".join(pages.values())
    tokens = MarkdownIt().parse(text)
    blocks = [(each.info, each.content) for each in tokens if each.type in ("fence", "code_block")]
    lines = [line for language, block in blocks if not language for line in block.replace("\\\n", "").splitlines()]
    spans = sorted(set(quoted(text)))
    examples = [block for language, block in blocks if language == "yaml"]
    sections = set(re.findall(r"^## (\w+)", pages["settings"], re.MULTILINE))
    flags, commands = ask_the_parser(lines, spans)
    routes = section(pages["api"], "Routes")
    paths = {
        word for line in lines + spans for word in re.findall(r"(?:deploy/|exporter/|docker-compose)[\w./-]+", line)
    }
    parts = {
        "commands": commands,
        # The manual leaves the flags to `--help`, so it promises them all.
        "flags": flags,
        "routes": re.findall(r"`(/[^`]*)`", "".join(re.findall(r"^\| (`/.*?) \|", routes, re.MULTILINE)))
        + [f"/api/v1/jobs?{each}" for each in quoted(routes) if re.fullmatch(r"\w+=\w+", each)],
        "metrics": {
            name: [type_, *re.findall(r"\w+", labels)]
            for name, type_, labels in re.findall(r"^\| `(\w+)` \| (\w+) \|(.*?)\|", pages["metrics"], re.MULTILINE)
        },
        "codes": {cause: int(code) for code, cause in re.findall(r"(\d+) for `(\w+)`", pages["metrics"])},
        "dcgm": re.findall(r"`((?:DEV|PROF)_\w+)`", pages["deployment"].partition("## What is missing")[0]),
        "alerts": re.findall(r"^## (Gpu\w+)", pages["runbooks"], re.MULTILINE),
        "queries": [line for line in lines if line.startswith("gpuwhy_") and "…" not in line]
        + [span for span in spans if re.search(r"\w:gpuwhy_\w+:\w|^gpuwhy_\w+[{\[]|\(gpuwhy_", span)],
        "json": documented_fields(pages["api"], folder),
        "configs": [block for block in examples if block.partition(":")[0] in sections],
        "web configs": [block for block in examples if "basic_auth_users" in block],
        "chart values": yaml.safe_load((source / "deploy/helm/gpuwhy/values.yaml").read_text()),
        "chart flags": [re.findall(r"--set (\S+)", line) for line in lines if line.startswith("helm install")],
        "files": sorted(path for path in paths if (source / path).is_file()),
        "python": [block for language, block in blocks if language == "python"],
        "reporter arguments": sorted(set(re.findall(r"\w+", " ".join(quoted(pages["training"])))) & arguments(source)),
    }
    save(folder / "manual.json", parts)


def quoted(text):
    return re.findall(r"(?<!`)`([^`\n]+)`(?!`)", text)


def section(page, heading):
    return page.split(f"\n## {heading}\n")[1].partition("\n## ")[0]


def arguments(source):
    client = ast.parse((source / "exporter/gpuwhy/client.py").read_text())
    reporter = next(each for each in client.body if getattr(each, "name", "") == "Reporter")
    return {each.arg for each in next(each for each in reporter.body if isinstance(each, ast.FunctionDef)).args.args}


def ask_the_parser(lines, spans):
    """Returns the release's flags by command, and those of the command lines that are whole."""
    # A span may leave out the program's name, as in `diagnose --json`.
    found = (re.search(r"(?:.*[\s/]|^)gpuwhy ([a-z][^#;&']*)", line) for line in lines + [f"gpuwhy {s}" for s in spans])
    candidates = []
    for line in {each[1].replace("$kind", "[alerts\\|dashboards]") for each in found if each}:
        choice = re.search(r"\[?(\w+(?:\\\|\w+)+)]?", line)
        for each in [line.replace(choice[0], word) for word in choice[1].split("\\|")] if choice else [line]:
            with contextlib.suppress(ValueError):
                candidates.append([_PLACEHOLDERS.get(word, word) for word in shlex.split(each)])
    asked = subprocess.check_output([sys.executable, "-c", _ASK_THE_PARSER], input=json.dumps(candidates), text=True)
    flags, commands = json.loads(asked)
    return flags, sorted({shlex.join(words) for words in commands})


def documented_fields(page, folder):
    """Returns, for each kind of JSON, the type of each field that the release gives and that its section names."""

    def printed(*words):
        return json.loads(subprocess.check_output([*GPUWHY, *words, "--json"]))

    with tempfile.TemporaryDirectory() as scratch:
        documents = {
            "diagnosis": printed("diagnose", "--from", folder / "job.gpuwhy"),
            "tuning": printed("audit", *HostTree(Path(scratch)).flags),
            "accounts": json.loads((folder / "report.json").read_text()),
        }
    promised = {}
    for name, document in documents.items():
        named = set(re.findall(r"\w+", " ".join(quoted(section(page, _JSON_HEADINGS[name])))))
        promised[name] = {
            path: kind(value) for path, value in fields(document) if set(re.findall(r"\w+", path)) <= named
        }
    return promised
