"""Finds the real programs and the outside data that some tests need."""

import os
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def find(*names):
    path = os.pathsep.join((str(ROOT / ".tools/bin"), os.environ["PATH"], "/usr/sbin", "/sbin"))
    return next(filter(None, (shutil.which(name, path=path) for name in names)), None)


def tool(*names):
    """The first of a program's names that is installed."""
    return find(*names) or unavailable(f"install {names[0]}; `make tools` does so on Debian and Ubuntu")


def outside_data(relative):
    folder = os.environ.get("GPUWHY_TEST_DATA")
    if not folder:
        pytest.skip("GPUWHY_TEST_DATA does not name the folder of captures and schemas")
    return Path(folder, relative)


def need_root(what):
    if os.geteuid() != 0:
        pytest.skip(f"{what} needs root")
