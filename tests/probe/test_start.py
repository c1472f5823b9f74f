"""The probe's start, in every Python that this machine has, beside a made-up `torch` that it cannot hook into."""

import glob
import json
import os
import signal
import subprocess
import sys

import pytest

from gpuwhy.runtime.wrapper.job import with_the_probe
from gpuwhy.sources.client.datagram import parse
from gpuwhy.sources.client.listener import Listener

PYTHONS = sorted({sys.executable, *glob.glob(os.path.expanduser("~/.pyenv/versions/*/bin/python"))})
TELLS = """
import sys
modules = sorted(name for name, each in sys.modules.items() if each and not name.startswith("_gpuwhy"))
import json
print(json.dumps([modules, sys.path, getattr(sys, "customized", None)]))
"""


def run(python, code, folder, probes=True, **more):
    environment = {b"PYTHONPATH": bytes(folder), **{name.encode(): each.encode() for name, each in more.items()}}
    environment = with_the_probe(environment) if probes else environment
    environment.pop(b"GPUWHY_RUN_READER", None)
    return subprocess.run([python, "-B", "-c", code], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize("is_customized", [True, False])
def test_a_python_starts_as_it_would_have_with_its_own_sitecustomize(tmp_path, is_customized):
    if is_customized:
        (tmp_path / "sitecustomize.py").write_text("import sys; sys.customized = True")
    for python in PYTHONS:
        plain, probed = (run(python, TELLS, tmp_path, probes) for probes in (False, True))
        assert (probed.stdout, probed.stderr) == (plain.stdout, ""), python
        assert json.loads(probed.stdout)[2] == (is_customized or None)


def test_a_library_that_has_changed_stops_the_probe_and_not_the_job(tmp_path, cleanup):
    (tmp_path / "torch.py").write_text("answer = 42")
    listener = Listener(name := f"@gpuwhy-test-{os.getpid()}-start")
    cleanup.callback(listener.close)
    for python in PYTHONS:
        code = "import sys, torch; print(torch.answer); sys.exit(sys.hexversion >= 0x03090000)"
        done = run(python, code, tmp_path, GPUWHY_RUN_SOCKET=name)
        assert (done.stdout, done.stderr) == ("42\n", ""), python
        if done.returncode:
            assert parse(listener.receive()[0], 1).settings["probe_failure"] == "AttributeError", python
        assert listener.receive() is None


def test_a_ctrl_c_during_a_collection_reaches_the_job(tmp_path):
    """The signal comes as the collector frees an object, from C code that does not look for signals."""
    code = f"""
import ctypes, functools, gc
from _gpuwhy.probe import collector
collector.start()
class Cycle:
    __del__ = functools.partial(getattr(ctypes.PyDLL(None), "raise"), {signal.SIGINT:d})
cycle = Cycle()
cycle.itself = cycle
del cycle
try:
    gc.collect()
    for _ in range(9): pass
except KeyboardInterrupt:
    print(0 < collector.seconds() < 60)
"""
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{code}"
    done = run(sys.executable, code, tmp_path)
    assert (done.stdout, done.stderr) == ("True\n", "")
