"""Builds what the jobs run in: the made-up CUDA, more libraries, and an environment for JAX under a second Python."""

import contextlib
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

from tests import nvml_double
from tests.planted import services

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
REQUIREMENTS = ROOT / "requirements/planted.txt"
MIXED_REQUIREMENTS = ROOT / "requirements/mixed.txt"
OTHER_VERSIONS = ("3.13", "3.12")


def build_site_packages(folder):
    """The extension uses the limited API, so one build serves every Python from 3.10."""
    site = shutil.copytree(HERE / "site", folder / "site-packages", ignore=shutil.ignore_patterns("__pycache__"))
    source = site / "made_up_cuda/stream.c"
    flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Werror", "-isystem", sysconfig.get_path("include")]
    subprocess.run(["cc", *flags, source, "-o", source.with_suffix(".abi3.so")], check=True)
    return site


@contextlib.contextmanager
def stage(*more_packages):
    """Gives a scratch folder, the NVML stand-in's folder, and the environment that all jobs share."""
    # Checkpoints should reach a disk, and /tmp may be in memory.
    with tempfile.TemporaryDirectory(dir="/var/tmp", prefix="gpuwhy-") as name, services.serving() as urls:
        folder = Path(name).resolve()
        path = os.pathsep.join(map(str, (build_site_packages(folder), *more_packages)))
        yield folder, nvml_double.build(folder), urls | {"PYTHONPATH": path}


def mixed_packages(python):
    """Installs them if they are missing, or if the requirements have changed."""
    folder = (ROOT / ".tools/mixed" / f"python{version_of(python)}" / "site-packages").resolve()
    installed = folder / "installed"
    if not installed.exists() or installed.read_text() != MIXED_REQUIREMENTS.read_text():
        shutil.rmtree(folder, ignore_errors=True)
        install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-deps"]
        subprocess.run([*install, "--target", folder, "--requirement", MIXED_REQUIREMENTS], check=True)
        installed.write_text(MIXED_REQUIREMENTS.read_text())
    return folder


def version_of(python):
    command = [python, "-c", "import sys; print(*sys.version_info[:2], sep='.')"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def find_other_python():
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for version in OTHER_VERSIONS:
        for python in (shutil.which(f"python{version}"), *sorted(pyenv.glob(f"versions/{version}.*/bin/python"))):
            if python and version_of(python) == version:
                return python
    sys.exit("the JAX jobs need Python 3.12 or later; name one with --other-python")


def jax_python(base=None):
    """Creates the environment if it is missing, or if the requirements have changed."""
    base = base or find_other_python()
    folder = ROOT / ".tools/planted" / f"python{version_of(base)}"
    python, installed = folder / "bin/python", folder / "installed"
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        subprocess.run([base, "-m", "venv", "--without-pip", folder], check=True)
        pip = [sys.executable, "-m", "pip", "--python", python]
        subprocess.run([*pip, "install", "--quiet", "--requirement", REQUIREMENTS], check=True)
        installed.write_text(REQUIREMENTS.read_text())
    return python
