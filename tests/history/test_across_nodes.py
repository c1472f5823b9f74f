"""The verdict on made-up jobs across nodes, from a real Prometheus and from the parts that `gpuwhy run` writes."""

import json
import time
from dataclasses import replace

import pytest
from pytest import approx

from gpuwhy.cli.main import main
from gpuwhy.history.bookkeeper import Bookkeeper
from gpuwhy.history.documents import as_json
from gpuwhy.model.answer import Answer
from gpuwhy.model.workload import GpuProcess, Placement
from gpuwhy.report.metrics import verdict_metrics
from gpuwhy.web.exposition import Exposition, Format
from tests.diagnosis.stories import DECODES, EMPTY, PREPARES, RESTS, SPINS, Part, Story
from tests.history.accounts import accounts_in, owner, with_owners
from tests.history.servers import backfilled
from tests.support.made_up_readings import in_a_collective, io, workers
from tests.support.made_up_stacks import BACKWARD, line
from tests.support.processes import free_port
from tests.support.replays import moments
from tests.support.scenes import PID, thread

WORKS, WAITS = Part(1), Part(1, inside=in_a_collective(0.6))
BLOCKED, TOKENIZES = replace(RESTS, vram=WORKS.vram), replace(PREPARES, vram=WORKS.vram)
STANDS = replace(SPINS, stacks={BACKWARD: 10})
WRITES = {"write": 0.3, "details": io(written=2**30)}
WRITES_AND_WAITS = Part(0.7, (thread(PID, running=0.7, **WRITES),), inside=in_a_collective(0.6))
WRITES_AND_DECODES = Part(0.3, (thread(PID, running=0.3, handoff=0.4, **WRITES), *workers(2, running=1)))
# What each of three ranks does for 60 s, after 30 s of work. A launch has no Slurm job, and runs twice.
JOBS = {
    "1": (WAITS, DECODES, WAITS),
    "2": (TOKENIZES, SPINS, SPINS),
    "3": (WORKS, SPINS, SPINS),
    "4": (STANDS, STANDS, replace(BLOCKED, stacks={line("cache.acquire()"): 10})),
    "5": (SPINS, EMPTY, SPINS),
    "6": (WAITS, WAITS, WAITS),
    "7": (None, SPINS, SPINS),
    "8": (WRITES_AND_WAITS, WRITES_AND_DECODES, WRITES_AND_WAITS),
    "": (DECODES, WAITS, WAITS),
}
NODES = [f"127.0.0.1:{free_port()}" for _ in range(3)]


def on_a_node(job, rank, start):
    """Gives its samples, scraped every 6 s, and its account."""

    def owners(at, pids):
        placement = Placement(rank=rank, world_size=3, spans_nodes=True)
        members = tuple(GpuProcess(pid=pid, launch="ranks 5", placement=placement) for pid in pids)
        return [replace(owner(*pids, job=job), members=members, slurm=None)] * bool(pids)

    parts = (EMPTY * 6, WORKS * 30, JOBS[job][rank] * 60, EMPTY * 14)
    bookkeeper, exposition, lines = Bookkeeper(NODES[rank], keeps_rank_seconds=True), Exposition(), []
    for moment in moments(with_owners(Story(parts).windows, owners), thresholds={"hang_after": "20s"}):
        bookkeeper.follow(moment.facts, moment.tracked, at := start + moment.facts.host.now)
        if moment.facts.host.now % 6 == 0:
            counters = bookkeeper.counters
            records = (
                *counters.records,
                *counters.ranks,
                *counters.findings.records,
                *map(verdict_metrics, moment.tracked),
            )
            text = exposition.encode(records, Format()).decode()
            wanted = (each for each in text.splitlines() if each.startswith("gpuwhy_") and "bottleneck" not in each)
            lines += [each.replace("{", f'{{job="gpuwhy",instance="{NODES[rank]}",', 1) + f" {at}\n" for each in wanted]
    return lines, *accounts_in(bookkeeper).values()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """The jobs follow each other. Backfilled series have no end, so they are far apart."""
    folder, lines, start = tmp_path_factory.mktemp("nodes"), [], int(time.time()) // 60 * 60 - 7200
    (folder / "parts").mkdir()
    for number, job in enumerate([*JOBS, ""]):
        for rank in (rank for rank, part in enumerate(JOBS[job]) if part):
            samples, account = on_a_node(job, rank, start + 600 * number)
            lines += samples
            (folder / f"parts/gpuwhy-{number}-{rank}.json").write_text(json.dumps(as_json(Answer(jobs=[account]))))
    with backfilled(folder, lines, "--query.lookback-delta=7s") as prometheus:
        yield {"prometheus": prometheus.address, "from": folder / "parts"}


@pytest.fixture(params=["prometheus", "from"])
def ask(request, cluster, capsys):
    def run(*words):
        assert main([*words, f"--{request.param}={cluster[request.param]}"]) == 0
        printed = capsys.readouterr().out
        return json.loads(printed)["jobs"] if "--json" in words else printed

    return run


def test_all_lose_what_the_slowest_rank_loses_and_its_finding_has_that_once(ask):
    (job,) = ask("job", "1", "--json")
    finding = job["findings"][0]
    assert [finding[name] for name in ("pattern", "node", "gpu", "rank")] == ["few_workers", NODES[1], 0, 1]
    assert (finding["lost_seconds"], job["lost_seconds"]["straggler"]) == (approx(108, rel=0.08), approx(72, rel=0.08))
    assert sum(each["lost_seconds"] for each in job["findings"]) == approx(sum(job["lost_seconds"].values()), abs=0.1)
    assert 90 / 54 <= finding["speedup_limit"] <= 1.9
    assert f"Job 1 lost 40% of 3 GPUs. All wait for rank 1, on node {NODES[1]}, GPU 0." in ask("job", "1")


def test_the_wait_goes_to_what_the_slowest_rank_alone_suffers_from(ask):
    (job,) = ask("job", "8", "--json")
    waited = {each["cause"]: each["waited_seconds"] for each in job["findings"]}
    assert (waited["cpu_loader"], waited["storage_write"]) == (approx(2 * 0.4 * 60, rel=0.1), approx(0, abs=3))


@pytest.mark.parametrize(
    ("job", "situation", "rank", "cause", "lost"),
    [
        ("2", "slow_rank", 0, "cpu_main", 180),
        ("3", "lone_rank", 0, "straggler", 120),
        ("4", "stuck_rank", 2, "hang", 180),
        ("5", "dead_rank", 1, "hang", 120),
        ("6", "all_slow", None, "collective", 108),
        ("7", "may_hang", None, "collective", 120),
    ],
)
def test_the_situations_are_told_apart(ask, job, situation, rank, cause, lost):
    (account,) = ask("job", job, "--json")
    verdict, finding = account["verdict"], account["findings"][0]
    assert (verdict["situation"], (verdict["culprit"] or {}).get("rank")) == (situation, rank)
    assert (finding["cause"], finding["rank"], sum(account["lost_seconds"].values())) == (
        cause,
        rank,
        approx(lost, rel=0.1),
    )
    assert ("This is uncertain, since only 2 of its 3 ranks are seen." in ask("job", job)) == (job == "7")


def test_each_run_of_a_launch_is_a_job_of_its_own(ask):
    (name,) = {each["id"] for each in ask("jobs", "--json") if each["id"] not in JOBS}
    newest = ask("job", name, "--json")[0]
    assert (newest["held_seconds"], newest["verdict"]["culprit"]["rank"]) == (approx(270, abs=3), 0)


def test_the_parts_group_a_hangs_ranks_by_their_stacks(cluster, capsys):
    assert main(["job", "4", f"--from={cluster['from']}", "--json"]) == 0
    waiting, stuck = json.loads(capsys.readouterr().out)["jobs"][0]["findings"][0]["evidence"]
    assert (waiting[:25], stuck.partition(", is ")[0]) == (
        "ranks 0, 1 are at train.p",
        f"rank 2, on node {NODES[2]}, GPU 0",
    )


@pytest.mark.parametrize("content", [b"", b"[]", b"\xff", b'{"jobs": [{"id": 1}]}'])
def test_a_part_that_cannot_be_read_is_named_and_the_others_count(cluster, tmp_path, capsys, content):
    for rank in (0, 1):
        text = (cluster["from"] / f"gpuwhy-0-{rank}.json").read_text()
        (tmp_path / f"gpuwhy-{rank}.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    (tmp_path / "gpuwhy-2.json").write_bytes(content)
    assert main(["job", f"--from={tmp_path}"]) == 0
    text = capsys.readouterr().out
    assert ("wait for rank 1" in text, "only 2 of its 3 ranks" in text, "gpuwhy-2.json is left out" in text) == (
        True,
    ) * 3


def test_a_folder_without_parts_says_where_they_come_from(tmp_path, capsys):
    assert main(["job", f"--from={tmp_path}"]) == main(["job", f"--from={tmp_path}/none"]) == main(["job"]) == 2
    assert ["--report FOLDER/" in each for each in capsys.readouterr().err.splitlines()] == [True, True, False]
