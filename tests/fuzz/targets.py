"""Each takes any bytes, and may only give a result or refuse in the product's own words."""

import contextlib
import gzip
import json
import math
import os
import tempfile
from collections import Counter
from pathlib import Path

from gpuwhy import client
from gpuwhy.cli.options import open_recording
from gpuwhy.cli.report_text import as_text
from gpuwhy.diagnosis.tracker import advance
from gpuwhy.errors import UserError
from gpuwhy.generate.alerts.files import rule_files
from gpuwhy.history.documents import as_json, parse_answer
from gpuwhy.model.answer import Answer
from gpuwhy.model.inference import Servers
from gpuwhy.model.training import JobReports
from gpuwhy.recording.playback import Playback
from gpuwhy.report.accounts import reports
from gpuwhy.report.blocks import as_markdown
from gpuwhy.report.html import as_html
from gpuwhy.settings.config import Config
from gpuwhy.settings.config_file import load_config
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.node import node_signals
from gpuwhy.sources.client.datagram import parse
from gpuwhy.sources.endpoints import dcgm, engines
from gpuwhy.sources.endpoints.discovery import find_engine
from gpuwhy.sources.host_reader import SourceError
from gpuwhy.sources.processes import ProcessTable
from gpuwhy.sources.stacks import py_spy
from gpuwhy.sources.stacks.frames import condense, own_package
from gpuwhy.tuning.compare.changes import compare
from gpuwhy.tuning.compare.reports import summarize_report
from gpuwhy.web.access import load_access
from gpuwhy.web.exposition import Exposition, Format
from tests.history.accounts import made_up_account
from tests.support import endpoints
from tests.support.stepped import reader_of, window_of
from tests.support.tools import ROOT

CONFIG = Config()


@contextlib.contextmanager
def file_with(data):
    with open(os.memfd_create("input"), "wb", buffering=0) as file:
        file.write(data)
        yield Path(f"/proc/self/fd/{file.fileno()}")


def serve(window):
    advance((), Facts(window, CONFIG).gpus)
    Exposition().encode([node_signals(Facts(window, CONFIG))], Format())


def recording(data):
    """Packed here, since a change to packed bytes only ever breaks their checksum."""
    with file_with(gzip.compress(data, 1)) as path, contextlib.suppress(UserError):
        serve(Playback(open_recording(path), 30).window_at(math.inf))


def datagram(data):
    parsed = [parse(each, 1) for each in (data[: len(data) // 2], data[len(data) // 2 :])]
    serve(window_of([(at, JobReports(reports=(each,), refused_total={})) for at, each in enumerate(parsed) if each]))


def config(data):
    with file_with(data) as path, contextlib.suppress(UserError):
        if (loaded := load_config(path, ["GpuMfuLow"])).alerts != CONFIG.alerts:
            rule_files(loaded)


def web_config(data):
    # Without the keys that name files, which could be any of this machine's.
    with (
        file_with(data.replace(b"_file", b"").replace(b"\\", b"").replace(b"\0", b"")) as path,
        contextlib.suppress(UserError),
    ):
        load_access(path)


def endpoint(data):
    texts = data.decode(errors="replace").split("\f")[:2]
    with contextlib.suppress(SourceError):
        dcgm.parse(reader_of("/nowhere"), texts[0])
    with contextlib.suppress(SourceError):
        serve(window_of([(at, Servers(servers=(engines.parse("s", text),))) for at, text in enumerate(texts)]))


def account(data):
    """As the history holds it, as another exporter sends it, and as `compare` is given it."""
    with file_with(data) as path, contextlib.suppress(UserError):
        summary = summarize_report(path)
        compare(summary, summary)
    try:
        answer = parse_answer(data)
    except ValueError:
        return
    blocks = list(reports(answer))
    as_text(blocks), as_markdown(blocks), as_html("", blocks, "")


def stacks(data):
    """The job chooses its files' names and its source lines. py-spy writes the JSON around them."""
    names, _, source = data.decode(errors="replace").partition("\f")
    frames = [(*line.split(" ", 1), "")[:2] for line in names.split("\n")]
    stack = tuple((file, number, function) for number, (file, function) in enumerate(frames))
    threads = [py_spy.Thread(1, True, Counter({stack: 3, stack[:-1]: 1}))]
    json.dumps(condense(threads, lambda file: (file, source.split("\n")), own_package(threads)))


def command_line(data):
    with tempfile.TemporaryDirectory() as procfs:
        files = {"2/comm": b"kthreadd\n", "7/stat": b"7 (a) S 1" + b" 0" * 48, "7/cmdline": data, "7/environ": data}
        for name, content in files.items():
            Path(procfs, name).parent.mkdir(exist_ok=True)
            Path(procfs, name).write_bytes(content)
        find_engine(procfs, 7, ProcessTable(procfs))


def _seeds():
    lines = gzip.decompress((ROOT / "tests/promises/releases/0.1.0/io-limit.gpuwhy").read_bytes()).splitlines(
        keepends=True
    )

    def polls(*sources):
        of_each = ([line for line in lines if f'"source":"{name}"'.encode() in line[:40]][1:4] for name in sources)
        return lines[0] + b"".join(line for each in of_each for line in each)

    def report(steps):
        head = client.HEAD.pack(client.MAGIC, 0, 0, b"", b"bf16", 1e15)
        return head + client.TOTALS.pack(0, steps, steps, 4, 4, 4e14, 1, -1, -1, 1, *[0] * 12)

    full = """thresholds: {mfu: 30%, flash_latency: 5ms, mtu: 9kB}
alerts: {severity: {GpuMfuLow: off}, job: a, grafana_url: "http://g/", interval: 1m30s}
gpus: {roles: {0: inference}, rated_clocks: {A: 1GHz}, peak_tflops: {A: {fp8: 9}}, expected_count: 8}
inference: {servers: {a: {url: "http://[::1]:1/", gpus: [0, 1], latency_objective: 2s}}}
probes: {targets: [a, "[::1]:2"]}
storage: {exclude_devices: "a(b|c){2}"}"""
    engines_ = (endpoints.vllm, endpoints.sglang, endpoints.tgi, endpoints.triton)
    return {
        recording: [polls("nvml", "jobs"), polls("nvml", "client", "workloads"), polls("cpu", "diskstats", "netdev")],
        account: [json.dumps(as_json(Answer(jobs=[made_up_account("1")], total=1))).encode()],
        stacks: [b"/a/train.py <module>\n/b/site-packages/torch/x.py step\ntrain.py f\ffor a in b:\n  c(  # d\n  e)"],
        command_line: [b"python3\0-W\0x\0/a/vllm\0serve\0--port=8\0", b"llama-server\0LLAMA_ARG_PORT=1\0"],
        datagram: [report(2) + report(5)],
        config: [full.encode(), b"inference:\n  servers:\n    - http://a\n"],
        web_config: [
            b"basic_auth_users: {a: $2y$10$" + b"." * 53 + b"}\nhttp_server_config: {headers: {X-Frame-Options: a}}",
            b"tls_server_config: {cert: a, key: b, min_version: TLS13, client_allowed_sans: [a]}",
        ],
        endpoint: [*(f"{each(1)}\f{each(2)}".encode() for each in engines_), b'DCGM_FI_PROF_SM_ACTIVE{UUID="a"} 0.5\n'],
    }


TARGETS = {target.__name__: (target, seeds) for target, seeds in _seeds().items()}
