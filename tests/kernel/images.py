"""Makes the files of Compose's images from this machine's programs, since the guest reaches no registry."""

import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.support.confined import NOBODY
from tests.support.tools import ROOT, tool

_UNNEEDED = re.compile(r"/(test|site-packages|config-3[^/]*|idlelib|tkinter|ensurepip)$|\.opt-\d\.pyc$")


def of_a_program(path, program, data_folder, *files):
    _archive(path, [program], {each: each for each in (program, *files)}, data_folder)


def of_the_exporter(path):
    """It has the Dockerfile's pinned packages, on the Python of the tests."""
    packages, prefix = path.with_suffix(""), Path(sys.base_prefix)
    pip = (sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", f"--target={packages}")
    subprocess.run([*pip, "--require-hashes", "--requirement", ROOT / "requirements/image.txt"], check=True)
    shutil.copytree(ROOT / "exporter/gpuwhy", packages / "gpuwhy")
    python, library = Path(sys.executable).resolve(), f"lib/python3.{sys.version_info.minor}"
    files = {python: "/usr/bin/python", prefix / library: f"/usr/{library}", packages: "/opt/gpuwhy"}
    binaries = [python, *(prefix / library).glob("lib-dynload/*.so"), *packages.rglob("*.so")]
    _archive(path, binaries, files, "/var/lib/gpuwhy")


def _archive(path, binaries, files, data_folder):
    """The data folder belongs to nobody, as in the real images, because a new volume takes its owner."""
    found = subprocess.run([tool("ldd"), *binaries], capture_output=True, text=True).stdout
    libraries = set(re.findall(r"(/\S+) \(0x", found))
    files = files | {each: each if each.startswith("/lib") else f"/usr/lib/{Path(each).name}" for each in libraries}
    data = tarfile.TarInfo(data_folder.lstrip("/"))
    data.type, data.mode, data.uid, data.gid = tarfile.DIRTYPE, 0o700, NOBODY, NOBODY
    with tarfile.open(path, "w", dereference=True) as archive:
        for source, name in files.items():
            archive.add(source, name, filter=lambda each: None if _UNNEEDED.search(each.name) else each)
        archive.addfile(data)
