"""A small Debian. It boots under systemd-nspawn, and takes the place of the image's base so that none is pulled."""

import shutil
import subprocess
import tempfile

from tests.support.tools import ROOT, tool

_PACKAGES = "systemd,dbus,python3,python3-venv,python3-pip,python-is-python3,ca-certificates"
_CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"


def debian_root():
    """It is made once, and kept among the tools."""
    root = ROOT / ".tools/debian-root"
    if not (root / "usr/bin/python").is_symlink():
        subprocess.run(
            [tool("debootstrap"), "--variant=minbase", f"--include={_PACKAGES}", "bookworm", root], check=True
        )
    # So that pip trusts the same package index in there as here.
    shutil.copy(f"/{_CERTIFICATES}", root / _CERTIFICATES)
    return root


def shared_folder():
    """The unit has a /tmp and a /var/tmp of its own."""
    return tempfile.TemporaryDirectory(prefix="gpuwhy-", dir="/var/cache")
