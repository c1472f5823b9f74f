"""Accounts from a real Prometheus, which is given an hour of the real exposition of made-up jobs at once.

`make prometheus3` runs the same on Prometheus 3.
"""

import contextlib
import json
import subprocess
import time
from dataclasses import replace

import pytest
from pytest import approx

from gpuwhy.cli.main import main
from gpuwhy.history.query import Query
from gpuwhy.history.store import Store
from gpuwhy.web.exposition import Exposition, Format
from tests.diagnosis.stories import EMPTY, FED, Part, Story
from tests.history.accounts import accounts_in, followed, owner, pod, with_owners
from tests.history.servers import backfilled
from tests.support.processes import Exporter, free_port
from tests.support.tools import tool

ODD_USER = 'a"b\\c|.*'
JOBS = {
    1: {"job": "12"},
    2: {"job": "8", "task": "7_0"},
    3: {"job": "9", "task": "7_1"},
    4: {"job": "120", "user": ODD_USER},
    5: {"job": "13"},
}


def by_pid(at, pids):
    return [owner(pid, **JOBS[pid]) for pid in pids]


def scrapes(node, start, *parts, owners=by_pid):
    """One exporter's life, scraped every 15 s. Gives the samples, and the accounts that it had in the end."""
    seen = with_owners(Story(parts).windows, owners)
    lines, exposition, due = [], Exposition(), 7
    for number, bookkeeper in enumerate(followed(seen, midnight=start), 1):
        if 2 * number >= due:
            records = (*bookkeeper.counters.records, *bookkeeper.counters.ranks, *bookkeeper.counters.findings.records)
            text, due = exposition.encode(records, Format()).decode(), due + 15
            labelled = (each.replace("{", f'{{job="gpuwhy",instance="{node}",', 1) for each in text.splitlines())
            lines += [f"{each} {start + 2 * number}\n" for each in labelled if each.startswith("gpuwhy_")]
    subprocess.run([tool("promtool"), "check", "metrics"], input=text, text=True, check=True)
    return lines, accounts_in(bookkeeper)


def the_pods_samples(start):
    """It waits 30 s for its process, and its target gets a new label. Later a Slurm job runs there twice."""

    def in_a_pod(at, pids):
        return [pod(*pids, user="root" * bool(pids))] * (6 < at <= 96)

    lines, _ = scrapes("node3", start, EMPTY * 36, FED * 60, EMPTY * 20, owners=in_a_pod)
    lines = [each.replace("{", '{rack="a",', 1) if int(each.split()[-1]) > start + 70 else each for each in lines]
    for later, seconds in ((200, 10), (700, 40)):
        life = scrapes("node3", start + later, EMPTY * 6, replace(FED, pid=5) * seconds, EMPTY * 20)[0]
        lines += [each for each in life if int(each.split()[-1]) > start + later + seconds + 10]
    return lines


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Job 12 runs for 40 s on two nodes, and an array has a task on each. Job 120 outlives its exporter.

    The slow node's exporter answers from its history, and the other's is gone.
    """
    folder, start = tmp_path_factory.mktemp("cluster"), int(time.time()) - 3600
    with contextlib.ExitStack() as stack:
        slow = stack.enter_context(Exporter(folder / "exporter.log", f"--history.path={folder}/history")).address
        fast = f"127.0.0.1:{free_port()}"
        lines, accounts = scrapes(slow, start, EMPTY * 6, Part(0.25, pid=1) * 40, Part(0.375, pid=2) * 40, EMPTY * 20)
        Store(folder / "history").save(accounts, 0, 1e9)
        first = (EMPTY * 6, replace(FED, pid=1) * 40, Part(0.375, pid=3) * 40, Part(0.5, pid=4) * 58)
        lines += scrapes(fast, start, *first)[0] + scrapes(fast, start + 150, Part(0.5, pid=4) * 40, EMPTY * 20)[0]
        lines += the_pods_samples(start)
        prometheus = stack.enter_context(backfilled(folder, lines))
        print(prometheus.api("status/buildinfo")["version"])
        yield prometheus.address, slow, fast, start, folder / "history"


@pytest.fixture
def ask(cluster, capsys):
    def run(*words):
        status = main([*words, "--prometheus", cluster[0]])
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out) if "--json" in words else printed.out

    capsys.readouterr()
    return run


def test_a_job_of_40_seconds_is_whole_on_both_nodes(cluster, ask):
    _, slow, fast, start, _ = cluster
    answer = ask("job", "12", "--json")
    (job,) = answer["jobs"]
    assert (job["held_seconds"], sum(job["lost_seconds"].values())) == (approx(80), approx(30, abs=0.5))
    assert (job["gpus"], job["started"], job["ended"]) == (2, start + 6, start + 46)
    assert job["findings"][0]["evidence"][0].startswith(f"on {slow}: the main thread is")
    assert sum(each["lost_seconds"] for each in job["findings"]) == approx(sum(job["lost_seconds"].values()), abs=0.1)
    assert fast in answer["notes"][0]
    # Its other node gets all its work done, and so waits for nobody.
    assert (job["slowest_node"], job["verdict"]["situation"]) == (None, "none")


def test_findings_from_the_real_counters_are_those_of_the_nodes_own_account(cluster, ask):
    own = {each.id: each for each in Store(cluster[4]).answer(Query()).jobs}
    (ranked,) = (each for each in ask("jobs", "--json")["jobs"] if each["id"] == "7_0")
    assert {(each["cause"], each["pattern"]): each["lost_seconds"] for each in ranked["findings"]} == approx(
        {(each.cause, each.pattern): each.lost_seconds for each in own["7_0"].findings}, abs=0.01
    )
    assert ranked["findings"][0]["confidence"] == own["7_0"].findings[0].confidence != "low"


def test_an_array_adds_up_over_nodes(ask):
    (job,) = ask("job", "7", "--json")["jobs"]
    assert {each["name"]: sum(each["lost_seconds"].values()) for each in job["tasks"]} == approx(
        {"7_0": 25, "7_1": 25}, abs=0.01
    )
    assert (job["held_seconds"], len(job["nodes"]), job["slowest_node"]) == (approx(80), 2, None)
    assert ask("job", "7_0", "--json")["jobs"][0]["timeline"]


def test_a_restart_of_the_exporter_loses_only_what_was_not_scraped(ask):
    (job,) = ask("job", "120", "--json")["jobs"]
    assert job["held_seconds"] == approx(55 + 40)
    assert (job["findings"][0]["cause"], bool(job["findings"][0]["action"])) == ("cpu_main", True)


def test_a_pod_is_one_job_although_its_user_and_its_targets_labels_change(ask):
    (job,) = ask("job", "ml/llama", "--user=root", "--json")["jobs"]
    assert (job["held_seconds"], job["lost_seconds"]["idle"], job["gpus"]) == (approx(90), approx(30, abs=0.01), 1)


def test_a_job_that_comes_back_counts_twice_although_no_sample_falls(ask):
    assert ask("job", "13", "--json")["jobs"][0]["held_seconds"] == approx(50)


def test_jobs_and_users_are_ranked_and_names_stay_text_in_the_queries(ask):
    answer = ask("jobs", "--by=user", "--json")
    assert [each["id"] for each in answer["jobs"]][:1] == ["120"]
    assert [(each["name"], each["jobs"]) for each in answer["users"]] == [("user1", 4), (ODD_USER, 1), ("root", 1)]
    assert [each["id"] for each in ask("jobs", "--user", ODD_USER, "--json")["jobs"]] == ["120"]
    assert ask("jobs", "--since=10m", "--json")["jobs"] == []
    for unknown in ("1", ".*", '"}', "12|7"):
        assert ask("job", unknown).startswith(
            f"gpuwhy: there is no job {unknown} in the Prometheus at http://127.0.0.1:"
        )


def test_each_kind_of_server_in_the_others_place_is_named(cluster, capsys):
    assert main(["jobs", "--prometheus", cluster[1]]) == main(["jobs", "--url", cluster[0]]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert ("is not that of a Prometheus" in first, "it is no gpuwhy" in second) == (True, True)
