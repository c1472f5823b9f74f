"""`--prometheus` with a real Prometheus behind a proxy that acts like Thanos or Mimir, and with made-up nodes."""

import base64
import contextlib
import json
import re
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import unquote_plus

import pytest
from pytest import approx

from gpuwhy.cli.main import main
from gpuwhy.history import node_details, prometheus
from gpuwhy.history.documents import as_json
from gpuwhy.model.answer import Answer
from tests.history.accounts import made_up_account
from tests.history.servers import Server, backfilled, trickle
from tests.support.processes import fetch

DAY, TOKEN = 86400, "made-up-token"
NO_JOB = 404, json.dumps(as_json(Answer(jobs=[]))).encode()


def run_of(node, job, start, seconds, losses, started=None):
    """One life of a job's counters, scraped every 15 s. `losses` has the cause, pattern, offset and seconds of each.

    A finding's series ends 5 minutes after its last loss. No stale marker says so, as when Prometheus has missed it.
    """
    labels, lines = f'job="gpuwhy",instance="{node}",workload="slurm:{job}",user="user1"', []
    for at in range(15, seconds + 300, 15):
        values = {
            ("workload_gpu_held_seconds_total", ""): min(at, seconds),
            ("workload_gpus", ""): 1,
            ("workload_counted_since_timestamp_seconds", ""): start,
            ("workload_start_timestamp_seconds", ""): started or start,
        } | ({("workload_end_timestamp_seconds", ""): start + seconds} if at >= seconds else {})
        for cause, pattern, offset, lost in (each for each in losses if each[2] <= at):
            total = ("workload_gpu_lost_seconds_total", f',cause="{cause}"')
            values[total] = values.get(total, 0) + lost
            if at < offset + 300:
                more = f',gpu="0",cause="{cause}",pattern="{pattern}",confidence="high"'
                values["gpu_finding_lost_seconds_total", more] = lost
        lines += [f"gpuwhy_{name}{{{labels}{more}}} {value} {start + at}\n" for (name, more), value in values.items()]
    return lines


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    now = int(time.time())
    with contextlib.ExitStack() as stack:
        first, second = (stack.enter_context(Server()) for _ in range(2))
        # The series of small files starts again with the same value, then with a lower one, then with a higher one.
        small = [
            ("storage_read", "small_files", at, lost) for at, lost in ((60, 40), (760, 40), (1100, 20), (1800, 60))
        ]
        few = [("cpu_main", "host_compute", 60, 50)]
        lines = [
            *run_of(first.address, 5, now - 100 * DAY, 120, few),
            *run_of(first.address, "6_0", now - 45 * DAY, 100, few),
            *run_of(first.address, "6_1", now - 20 * DAY, 200, few),
            *run_of(first.address, "6_2", now - 900, 300, few),
            *run_of(first.address, 7, now - 26 * 3600, 100, few),
            *run_of(first.address, 7, now - 900, 200, few, started=now - 26 * 3600),
            *run_of(first.address, 8, now - 33 * DAY, 100, few),
            *run_of(first.address, 8, now - 900, 400, few, started=now - 33 * DAY),
            *run_of(first.address, 1, now - 3000, 2000, [*small, ("storage_read", "io_limit", 200, 90), *few]),
            *run_of(second.address, 1, now - 3000, 2000, few),
        ]
        real = stack.enter_context(backfilled(tmp_path_factory.mktemp("site"), lines))

        def forward(request):
            status, _, body = fetch(f"http://{real.address}{request.path}")
            return status, body

        yield SimpleNamespace(store=stack.enter_context(Server()), forward=forward, nodes=(first, second))


@pytest.fixture
def ask(site, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for server in (site.store, *site.nodes):
        server.answer, server.requests = site.forward if server is site.store else lambda _: NO_JOB, []

    def run(*words):
        status, printed = main([*map(str, words), "--prometheus", site.store.address]), capsys.readouterr()
        assert status == (2 if printed.err else 0)
        return printed.err or (json.loads(printed.out) if "--json" in words else printed.out)

    return run


def told(**changes):
    account = replace(made_up_account("1", lost=50, ended=time.time()), **changes)
    return 200, json.dumps(as_json(Answer(jobs=[account]))).encode()


def seconds_by_pattern(job):
    return {each["pattern"]: each["lost_seconds"] for each in job["findings"]}


def write_netrc(folder):
    (folder / ".netrc").write_text("machine 127.0.0.1 login user1 password made-up-password\n")
    (folder / ".netrc").chmod(0o600)
    return f"Basic {base64.b64encode(b'user1:made-up-password').decode()}"


FINDINGS = {"small_files": 160, "host_compute": 100, "io_limit": 90}


@pytest.mark.parametrize("answer", [told(is_reduced=True), NO_JOB, (404, b"Not Found"), (401, b"")])
def test_findings_come_from_prometheus_where_nodes_keep_a_job_for_its_owner(site, ask, answer):
    for node in site.nodes:
        node.answer = lambda _: answer
    found = ask("job", 1, "--json")
    (job,), (note,) = found["jobs"], found["notes"]
    assert (seconds_by_pattern(job), job["is_reduced"], job["timeline"]) == (approx(FINDINGS), True, [])
    first = job["findings"][0]
    assert (first["cause"], first["title"]) == ("storage_read", "storage I/O, of many small files")
    assert (first["confidence"], first["action"][:28]) == ("high", "Pack the samples into large ")
    assert f"run `gpuwhy job 1` on {site.nodes[0].address} or {site.nodes[1].address}, or log in" in note
    assert not any(each["evidence"] for each in job["findings"])


def test_a_ranking_has_the_findings_and_asks_no_node(site, ask):
    assert seconds_by_pattern(ask("jobs", "--since=1d", "--json")["jobs"][0]) == approx(FINDINGS)
    assert [node.requests for node in site.nodes] == [[], []]


def test_one_nodes_evidence_is_joined_with_the_others_counters(site, ask):
    loss = replace(made_up_account("1", lost=50).findings[0], confidence="medium", code=[])
    site.nodes[1].answer = lambda _: told(findings=[loss])
    (job,) = ask("job", 1, "--json")["jobs"]
    assert (seconds_by_pattern(job), job["is_reduced"]) == (approx(FINDINGS), True)
    assert job["findings"][1]["evidence"] == [f"on {site.nodes[1].address}: made up"]


def test_slow_nodes_share_one_deadline(site, ask, monkeypatch):
    monkeypatch.setattr(node_details, "TIMEOUT_SECONDS", 1)
    arrivals = []
    for node in site.nodes:
        node.answer = lambda _: arrivals.append(time.monotonic()) or (200, trickle())
    found = ask("job", 1, "--json")
    assert found["notes"][0].count("no whole answer within") == 2
    assert arrivals[1] - arrivals[0] < 1
    assert (seconds_by_pattern(found["jobs"][0]), found["jobs"][0]["is_reduced"]) == (approx(FINDINGS), False)


def test_a_failing_nodes_status_is_told(site, ask):
    site.nodes[0].answer, site.nodes[1].answer = lambda _: (503, b'{"detail": "busy"}'), lambda _: (403, b"")
    (note,) = ask("job", 1, "--json")["notes"]
    assert re.search(r"no evidence from 2 nodes: .*status 503: busy.*status 403", note)


@pytest.mark.parametrize("extra", [{"warnings": ["store \x1b is down"]}, {"isPartial": True}])
def test_a_warning_is_shown_with_a_job_and_without_one(site, ask, extra):
    site.store.answer = lambda request: (200, json.dumps(json.loads(site.forward(request)[1]) | extra).encode())
    words = "store \\x1b is down" if "warnings" in extra else "the result is partial"
    for command in (("job", 1), ("jobs",)):
        assert (
            ask(*command, "--json")["notes"][0] == f"These figures may be incomplete, since Prometheus warns: {words}"
        )
    for command in (("job", 404), ("jobs", "--user=nobody")):
        assert ask(*command).endswith(f"gave no job, but its answer may be incomplete, since it warns: {words}\n")


def range_of(request):
    return max(map(int, re.findall(r"\[(\d+)s", unquote_plus(request.path))), default=0)


def limit_ranges(site, days, status):
    def answer(request):
        if range_of(request) + 300 <= days * DAY:
            return site.forward(request)
        return status, b'{"status": "error", "error": "the query time range exceeds the limit"}'

    site.store.answer = answer


@pytest.mark.parametrize(("days", "status"), [(32, 400), (14, 422)])
def test_jobs_are_whole_on_a_store_that_limits_ranges(site, ask, days, status):
    limit_ranges(site, days, status)
    for words, held, lost in (((5,), 120, 50), ((6,), 600, 150), ((7,), 300, 100)):
        (job,) = ask("job", *words, "--json")["jobs"]
        assert (job["held_seconds"], seconds_by_pattern(job)) == (held, {"host_compute": lost})
    assert ask("job", 7, "--since=1h", "--json")["jobs"][0]["held_seconds"] == 300
    assert "there is no job 5" in ask("job", 5, "--since=90d")
    ranked = {each["id"]: each["held_seconds"] for each in ask("jobs", "--since=90d", "--json")["jobs"]}
    assert ranked == {"1": 4000, "6_0": 100, "6_1": 200, "6_2": 300, "7": 300, "8": 500}


def test_a_recent_job_needs_only_one_long_query(site, ask):
    ask("job", 1)
    assert [each for each in map(range_of, site.store.requests) if each > DAY] == [30 * DAY]
    assert range_of(site.store.requests[0]) == DAY


def test_a_store_that_refuses_even_a_day_is_quoted(site, ask):
    limit_ranges(site, 0.5, 400)
    assert ask("jobs").endswith("answers with status 400: the query time range exceeds the limit\n")


def test_the_figures_survive_a_refused_query_for_findings(site, ask):
    site.store.answer = lambda request: (503, b"") if "finding" in request.path else site.forward(request)
    found = ask("job", 1, "--json")
    assert [(each["cause"], each["lost_seconds"]) for each in found["jobs"][0]["findings"]] == [
        ("storage_read", 250),
        ("cpu_main", 100),
    ]
    assert re.match("Findings may have only the general fix.*status 503", found["notes"][0])


@pytest.mark.parametrize("status", [302, 401, 403, 429, 503])
def test_a_stores_status_is_told(site, ask, status):
    site.store.answer = lambda _: (status, b"<h1>no\norg id</h1>")
    assert f"answers with status {status}: <h1>no org id</h1>" in ask("job", 1)
    assert len(site.store.requests) == 1


def test_a_store_that_trickles_is_given_up(site, ask, monkeypatch):
    monkeypatch.setattr(prometheus, "_SECONDS_FOR_A_JOB", 0.5)
    site.store.answer = lambda _: (200, trickle())
    assert "no whole answer within" in ask("job", 1)


def guard(site, **wanted):
    def answer(request):
        if all(request.headers[name] == value for name, value in wanted.items()):
            return site.forward(request)
        return 401, f"invalid: {request.headers['Authorization']} for {request.headers['X-Scope-OrgID']}".encode()

    site.store.answer = answer


def headers_at_the_nodes(site):
    return [(each.headers["Authorization"], each.headers["X-Scope-OrgID"]) for n in site.nodes for each in n.requests]


def test_a_token_and_a_tenant_go_to_prometheus_alone_and_into_no_message(site, ask, tmp_path):
    guard(site, **{"Authorization": f"Bearer {TOKEN}", "X-Scope-OrgID": "research"})
    file, flag = tmp_path / "headers", f"--prometheus.header-file={tmp_path}/headers"
    assert "No such file" in ask("job", 1, flag)
    file.write_text(f"\ufeff# Mimir\r\nauthorization: Bearer {TOKEN} \r\n\r\nX-Scope-OrgID:research\r\n")
    assert ask("job", 1, flag, "--json")["jobs"][0]["held_seconds"] == 4000
    assert headers_at_the_nodes(site) == [(None, None)] * 2
    for number, (text, words) in enumerate(
        [(f"Authorization: Bearer {TOKEN}", "status 401: invalid: Bearer ***"), (f"\n{TOKEN}", "line 2 of")]
    ):
        (tmp_path / str(number)).write_text(text)
        error = ask("job", 1, f"--prometheus.header-file={tmp_path}/{number}")
        assert (words in error, TOKEN in error) == (True, False)


def test_a_password_goes_to_the_nodes_on_prometheus_host_only_if_it_is_not_prometheus_own(site, ask, tmp_path):
    login = write_netrc(tmp_path)
    for node in site.nodes:
        node.answer = lambda request: told(is_reduced=request.headers["Authorization"] != login)
    found = ask("job", 1, "--json")
    assert (found["jobs"][0]["is_reduced"], bool(found["jobs"][0]["timeline"]), found["notes"]) == (False, True, [])
    guard(site, Authorization=login)
    assert ask("job", 1, "--json")["jobs"][0]["is_reduced"]
    assert headers_at_the_nodes(site) == [(login, None), (None, None)] * 2


def test_slurms_mail_passes_the_header_file_on(site, ask, tmp_path):
    guard(site, Authorization=f"Bearer {TOKEN}")
    (tmp_path / "my headers").write_text(f"Authorization: Bearer {TOKEN}\n")
    (tmp_path / "settings").write_text(
        f"GPUWHY={Path(sys.executable).with_name('gpuwhy')} PROMETHEUS={site.store.address} MAIL=show JOBSTATS=none\n"
        f"PROMETHEUS_HEADER_FILE='{tmp_path}/my headers'\nshow() {{ cat; }}\nsleep() {{ :; }}\n"
    )
    script = (Path(__file__).parents[2] / "deploy/slurm/mail").read_text()
    script = script.replace("/etc/default/gpuwhy-slurm", f"{tmp_path}/settings")
    job = {"SLURM_JOB_ID": "1", "SLURM_JOB_USER": "user1", "HOME": str(tmp_path)}
    command = ("/bin/sh", "-c", script, "mail", "--detached", "Slurm Job_id=1", "user1")
    assert "of many small files" in subprocess.run(command, env=job, capture_output=True, text=True).stdout
