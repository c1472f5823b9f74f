import contextlib
import os
import pty
import subprocess

import pytest

from tests.support.processes import GPUWHY

COMMANDS = ("serve", "diagnose", "record", "compare", "audit", "bench", "bench storage", "bench network", "generate")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example(command):
    assert f"example:\n  gpuwhy {command}" in subprocess.check_output([*GPUWHY, *command.split(), "--help"], text=True)


def on_a_terminal(*words, **environment):
    ours, theirs = pty.openpty()
    environment = {"PATH": os.environ["PATH"], "TERM": "xterm"} | environment
    with subprocess.Popen([*GPUWHY, *words], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        output = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                output += chunk
    os.close(ours)
    return output.decode()


def test_colour_and_progress_only_on_a_terminal_and_names_stay_text():
    words = ("audit", "--data", "/no\x1b[2Jwhere")
    shown = on_a_terminal(*words)
    assert ("\x1b[90mcannot tell" in shown, "\rAuditing 1s" in shown or "\rAuditing 2s" in shown) == (True, True)
    assert "/no\\x1b[2Jwhere" in shown
    assert "\x1b[90m" not in on_a_terminal(*words, NO_COLOR="1")
    piped = subprocess.run([*GPUWHY, *words], capture_output=True, text=True)
    assert ("\x1b" in piped.stdout, piped.stderr) == (False, "")
