"""Each way of installing gives a working command outside the checkout."""

import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gpuwhy import __version__
from tests.nvml_double import H100
from tests.support.confined import as_user
from tests.support.tools import ROOT, tool


def run(*command, **options):
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True, **options)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """The working tree as a repository of its own, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("source") / "gpuwhy"
    shutil.copytree(
        ROOT,
        folder,
        symlinks=True,
        ignore=shutil.ignore_patterns(".git", ".venv*", ".tools", ".*_cache", "__pycache__", "node_modules"),
    )
    git = (tool("git"), "-C", folder, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for arguments in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "test")):
        run(*git, *arguments)
    return folder


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "build", "--outdir", folder, source)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """Only what the runtime lock file lists."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    pip(folder, "install", "--no-compile", "--require-hashes", "-r", ROOT / "requirements/runtime.txt")
    return folder


def pip(environment, *arguments):
    return run(sys.executable, "-m", "pip", "--python", environment / "bin/python", *arguments)


def install(environment, target):
    pip(environment, "install", "--force-reinstall", "--no-deps", target)
    return environment / "bin/gpuwhy"


def assert_writes_the_runbooks(command, folder):
    run(command, "generate", "runbooks", cwd=folder)
    assert (folder / "runbooks/runbooks.md").read_text() == (ROOT / "docs/runbooks.md").read_text()


def test_the_wheel_holds_only_the_package(wheel):
    assert wheel.name.startswith(f"gpuwhy-{__version__}-")
    names = zipfile.ZipFile(wheel).namelist()
    assert {re.sub(r"-.*\.dist-info", "", name.split("/")[0]) for name in names} == {"gpuwhy"}
    assert not [name for name in names if name.endswith((".c", ".so", ".so.1")) or "double" in name]


@pytest.mark.parametrize(
    "way", ["wheel", *(pytest.param(way, marks=pytest.mark.deployed) for way in ("folder", "git"))]
)
def test_the_installed_command_serves(way, source, wheel, environment, tmp_path, serve, make_gpus):
    command = install(environment, {"folder": source, "wheel": wheel, "git": f"git+file://{source}"}[way])
    pip(environment, "check")
    assert_writes_the_runbooks(command, tmp_path)
    assert serve(command=[command], gpus=make_gpus(H100), cwd=tmp_path).scrape().get("gpu_up") == 1
    assert serve("--demo", command=[command], cwd=tmp_path).fetch("/page/charts.js")[0] == 200


def test_the_installed_wheel_generates_from_an_operators_config(wheel, environment, tmp_path):
    command = install(environment, wheel)
    (tmp_path / "mine.yml").write_text("thresholds:\n  training_utilization: 67%\n")
    with pytest.raises(subprocess.CalledProcessError) as refusal:
        run(command, "generate", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["mine.yml"]

    pip(environment, "install", re.search(r"`pip install (\S+)`", refusal.value.stderr)[1])
    run(command, "generate", "--config.file=mine.yml", cwd=tmp_path)
    assert "< 0.67\n" in (tmp_path / "alerts/gpuwhy-gpu.rules.yml").read_text()
    subprocess.run([tool("amtool"), "check-config", tmp_path / "alertmanager/alertmanager.yml"], check=True)
    assert '"value": 0.67' in (tmp_path / "dashboards/gpuwhy-node.json").read_text()


@pytest.mark.deployed
def test_the_images_steps_give_a_command_that_serves_as_nobody(source, tmp_path, serve):
    """Outside Docker: this machine's Python stands in for the base image, and a folder for its root."""

    def rooted(line):
        return re.sub(r" /(?=src|opt)", f" {tmp_path}/", f" {line}").split()

    build, final = re.split(r"\nFROM .*", (source / "deploy/Dockerfile").read_text())
    sent = [line[1:] for line in (source / ".dockerignore").read_text().splitlines() if line.startswith("!")]
    for verb, *words in map(rooted, re.findall(r"^[^#\n].*", build, re.MULTILINE)[1:]):
        if verb == "RUN":
            run(sys.executable, *words[1:])
            continue
        assert (verb, set(words[:-1]) <= set(sent)) == ("COPY", True)
        # Like Docker, this makes the folders on the way, and keeps a link as a link.
        Path(words[-1].rpartition("/")[0]).mkdir(parents=True, exist_ok=True)
        run("cp", "-r", *words, cwd=source)
    shutil.rmtree(tmp_path / "src")
    assert "COPY --from=build /opt/gpuwhy /opt/gpuwhy" in final
    run(tmp_path / "opt/gpuwhy/bin/python", "-c", "import grpc, bcrypt")
    assert_writes_the_runbooks(tmp_path / "opt/gpuwhy/bin/gpuwhy", tmp_path)
    command = as_user(re.search(r"USER (\d+)", final)[1], visible=[tmp_path])
    assert serve(command=[*command, tmp_path / "opt/gpuwhy/bin/gpuwhy"]).scrape().get("cpu_cores") > 0


@pytest.mark.parametrize("lock", ["runtime", "image", "dev"])
def test_lock_files_name_no_host_or_path(lock):
    for line in (ROOT / f"requirements/{lock}.txt").read_text().splitlines():
        assert re.match(r"[\w.-]+==|    --hash=sha256:", line)
        assert "/" not in line
