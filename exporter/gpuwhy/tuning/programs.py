"""Runs external programs such as fio and smartctl. They never go through a shell, and are killed with this process.

PR_SET_PDEATHSIG is described in https://man7.org/linux/man-pages/man2/prctl.2.html.
"""

import contextlib
import ctypes
import json
import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

from gpuwhy.errors import UserError

_PR_SET_PDEATHSIG = 1
# These programs come in packages of another name. The first name is Debian's, and the second is Fedora's.
_PACKAGES = {"smartctl": ("smartmontools", "smartmontools"), "mtr": ("mtr-tiny", "mtr")}


class ProgramError(UserError):
    """Reports that an external program could not start, timed out or gave no usable result."""


def find(name: str) -> str | None:
    """Returns a program's path, or None. smartctl is also looked for in the sbin folders, which PATH may lack."""
    return shutil.which(name) or (shutil.which(name, path="/usr/sbin:/sbin") if name == "smartctl" else None)


def install_command(name: str) -> str:
    debian, fedora = _PACKAGES.get(name, (name, name))
    return f"dnf install {fedora}" if shutil.which("dnf") else f"apt install {debian}"


def require(name: str) -> str:
    if path := find(name):
        return path
    raise UserError(f"{name} is not installed; run `{install_command(name)}`")


def run_for_json(command: Sequence[str], timeout: float, pass_fds: Sequence[int] = ()) -> dict[str, Any]:
    """Runs a program, and returns the JSON object that it prints, with its standard error added as `complaints`.

    The exit status is ignored if there is JSON, since these programs also report their failures in it.
    """
    name, prctl = os.path.basename(command[0]), ctypes.CDLL(None).prctl
    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            pass_fds=pass_fds,
            cwd="/",
            process_group=0,
            preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
        )
    except OSError as error:
        raise ProgramError(f"cannot run {command[0]}: {error.strerror}") from None
    try:
        output, complaints = (each.decode(errors="replace") for each in process.communicate(timeout=timeout))
    except subprocess.TimeoutExpired:
        raise ProgramError(f"{name} gave no result within {timeout:.0f} s") from None
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, signal.SIGKILL)
                process.wait(1)
    # A program may print other lines before and after its JSON.
    start = ("\n" + output).find("\n{")
    with contextlib.suppress(ValueError):
        answer: dict[str, Any] = json.JSONDecoder().raw_decode(output, max(start, 0))[0]
        if isinstance(answer, dict):
            return answer | {"complaints": complaints.strip()}
    last_line = (complaints.strip() or output.strip()).rpartition("\n")[2]
    raise ProgramError(f"{name} failed: {last_line[:300] or f'exit status {process.returncode}'}")
