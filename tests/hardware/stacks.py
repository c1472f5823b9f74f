"""A job's Python stacks from py-spy, without what they tell of the machine."""

import re
import shutil
import sys
from pathlib import Path

# A command line may hold quotes, semicolons and line breaks, so only the next frame or the count shows its end.
_PROCESS = re.compile(r'(process \d+):".*?"(?=;process \d+:"|;thread \(| \d+$)', re.DOTALL | re.MULTILINE)
_ABSOLUTE_FILE = re.compile(r" \((/[^;\n]*?)(:\d+)?\)(?=;| \d+$)", re.MULTILINE)
_LIBRARY_FOLDER = re.compile(r".*/(?:site-packages|dist-packages|lib/python[\d.]+)/")


def find_py_spy(python):
    """Beside the job's Python, beside this one, or on the PATH."""
    folders = (str(Path(shutil.which(each) or each).parent) for each in (python, sys.executable))
    return next(filter(None, (shutil.which("py-spy", path=folder) for folder in (*folders, None))), None)


def command(py_spy, pid, seconds, file):
    """Without --nonblocking it would stop the job for each sample."""
    flags = ("--nonblocking", "--subprocesses", "--idle", "--threads", "--rate=20", "--format=raw")
    return (py_spy, "record", *flags, f"--pid={pid}", f"--duration={seconds}", f"--output={file}")


def stripped(text):
    def shortened(frame):
        library = _LIBRARY_FOLDER.match(frame[1])
        return f" ({frame[1][library.end() :] if library else Path(frame[1]).name}{frame[2] or ''})"

    return _ABSOLUTE_FILE.sub(shortened, _PROCESS.sub(r'\1:"python"', text))
