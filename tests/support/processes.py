"""Runs the exporter and its peers as real processes on loopback."""

import os
import re
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

GPUWHY = (sys.executable, "-m", "gpuwhy")
# A proxy in the environment must not see traffic that is meant for loopback.
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def eventually(check, timeout=60):
    """Repeats a check until it passes. The deadline only bounds a failure; nothing depends on speed."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
            if result:
                return result
            failure = AssertionError(f"still {result!r} after {timeout} s")
        except (AssertionError, LookupError, OSError) as error:
            failure = error
        if time.monotonic() > deadline:
            raise failure
        time.sleep(0.2)


def fetch(url, **headers):
    request = urllib.request.Request(url, headers={name.replace("_", "-"): value for name, value in headers.items()})
    try:
        with _OPENER.open(request, timeout=60) as response:
            return response.status, response.headers, response.read()
    except urllib.error.HTTPError as error:
        with error:
            return error.code, error.headers, error.read()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def command_of(pid):
    return Path(f"/proc/{pid}/cmdline").read_text().split("\0")


def children_of(pid):
    def parent(stat):
        try:
            return int(stat.read_text().rpartition(")")[2].split()[1])
        except OSError:
            return None

    return [int(stat.parent.name) for stat in Path("/proc").glob("[0-9]*/stat") if parent(stat) == pid]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


class Scrape:
    def __init__(self, text):
        self.text = text
        self.samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]

    def select(self, name, **labels):
        names = (name, f"gpuwhy_{name}")
        wanted = {label: str(value) for label, value in labels.items()}.items()
        return [sample for sample in self.samples if sample.name in names and wanted <= sample.labels.items()]

    def get(self, name, **labels):
        """The one matching series' value, or None."""
        found = self.select(name, **labels)
        assert len(found) <= 1, found
        return found[0].value if found else None

    def by(self, name, label, **labels):
        return {sample.labels[label]: sample.value for sample in self.select(name, **labels)}

    def state(self, source):
        return next(state for state, value in self.by("source_state", "state", source=source).items() if value)


class Process:
    def __init__(self, command, log_file, environment=None, **options):
        self._log_file = log_file
        with log_file.open("wb") as log:
            self.popen = subprocess.Popen(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | (environment or {}),
                **options,
            )

    @property
    def log(self):
        return self._log_file.read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.popen.terminate()
        try:
            self.popen.wait(20)
        finally:
            self.popen.kill()


class Exporter(Process):
    def __init__(self, log_file, *flags, command=GPUWHY, **options):
        serve = (*command, "serve", "--web.listen-address=127.0.0.1:0", "--window=5s", *flags)
        super().__init__(serve, log_file, **options)
        try:
            eventually(lambda: "serving on" in self.log or self.popen.poll() is not None)
            address = re.search(r"serving on https?://([\d.:]+)/", self.log)
            assert address, self.log
            self.address = address[1]
            eventually(lambda: self.fetch("/-/ready")[0] == 200)
        except BaseException:
            self.popen.kill()
            raise

    def fetch(self, route, **headers):
        return fetch(f"http://{self.address}{route}", **headers)

    def scrape(self):
        status, _, body = self.fetch("/metrics")
        if status != 200:
            raise RuntimeError(f"a scrape answered {status}")
        return Scrape(body.decode())

    def scrape_when(self, condition):
        def check():
            scrape = self.scrape()
            assert condition(scrape), self.log
            return scrape

        return eventually(check)
