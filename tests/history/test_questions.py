"""An operator's questions on one node. The accounts and readings are made up."""

import time
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.cli.report_text import as_text
from gpuwhy.history.answers import answered
from gpuwhy.history.query import ORDERS, Query
from gpuwhy.history.store import Store
from gpuwhy.model.account import Loss
from gpuwhy.model.answer import Question
from gpuwhy.model.workload import Workload
from gpuwhy.report.accounts import reports
from gpuwhy.report.rankings import overview
from gpuwhy.signals.identity import scheduler_name
from tests.diagnosis.stories import EMPTY, FED, Story
from tests.history.accounts import MIDNIGHT, followed, kept, made_up_account, owner, with_owners

ALL = frozenset(Question)


def losing(job, user, *findings, **names):
    """Each finding is a cause, a pattern, its own seconds and the other ranks' wait."""
    lost = {cause: own for cause, _, own, _ in findings} | {"straggler": sum(each[3] for each in findings)}
    losses = [
        Loss(cause=it, pattern=kind, lost_seconds=own + wait, waited_seconds=wait) for it, kind, own, wait in findings
    ]
    return replace(made_up_account(job, user=user, seconds=1000), lost_seconds=lost, findings=losses, **names)


JOBS = (
    losing("1", "ann", ("thermal", None, 100, 300), ("cpu_main", "host_sync", 50, 0), group="vision"),
    losing("2", "bob", ("cpu_main", "host_sync", 200, 0), ("unknown", None, 70, 0), group="vision"),
    losing("3_1", "bob", ("storage_read", "remote_mount", 30, 0), group="speech"),
    losing("3_2", "bob", ("storage_read", "remote_mount", 40, 0), group="speech"),
)


@pytest.fixture(params=["in memory", "stored"])
def ask(request, tmp_path):
    def ask(accounts, **query):
        if request.param == "in memory":
            return answered(Query(**query), lambda it: list(filter(it.admits, accounts)))
        (store := Store(tmp_path)).save({str(row): each for row, each in enumerate(accounts)}, 0, 1e9)
        return store.answer(Query(**query))

    return ask


def test_the_sites_loss_stands_apart_and_all_rankings_add_up(ask):
    answer = ask(JOBS, asks=ALL)
    assert [(each.name, each.jobs, each.charged_to) for each in answer.users] == [
        ("bob", 3, {"owner": 200, "unclear": 70, "shared": 70}),
        ("ann", 1, {"owner": 50, "node": 400}),
    ]
    assert [(each.name, each.lost) for each in answer.groups] == [("vision", 720), ("speech", 70)]
    assert [(each.name, each.lost, each.waited_seconds) for each in answer.nodes] == [("node1", 400, 300)]
    assert [(each.name, {it.id: it.seconds for it in each.costliest_jobs}) for each in answer.fixes] == [
        ("thermal", {"1": 400}),
        ("host_sync", {"2": 200, "1": 50}),
        ("remote_mount", {"3": 70}),
    ]
    assert answer.totals.lost == sum(each.lost for each in JOBS) == sum(each.lost for each in answer.fixes) + 70


def test_two_ranges_split_a_job_that_runs_across_their_border(ask):
    job, border = made_up_account("1", lost=60, seconds=120), MIDNIGHT - 30
    before, after = (ask([job], asks=ALL, **each).totals for each in ({"until": border}, {"since": border}))
    assert (before.held_seconds, before.lost, after.held_seconds, after.lost) == approx((90, 45, 30, 15))


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    jobs = [
        made_up_account(str(it), lost=it * 7 % 20, seconds=100 + it % 9, ended=MIDNIGHT + it % 11) for it in range(30)
    ]
    (store := Store(tmp_path_factory.mktemp("many"))).save({each.id: each for each in jobs}, 0, 1e9)
    return jobs, store


@given(st.sets(st.integers(0, 29)), st.sampled_from([*ORDERS]), st.integers(0, 32), st.sampled_from(["", "1", "USER"]))
def test_a_page_is_the_same_whichever_jobs_are_still_in_memory(many, recent, order, offset, search):
    (jobs, store), query = many, Query(order=order, offset=offset, limit=4, search=search)
    with store.searching([str(each) for each in recent]) as stored:
        page = answered(query, lambda it: [jobs[each] for each in recent if it.admits(jobs[each])], stored)
    whole = query.answer(list(filter(query.admits, jobs)))
    assert ([each.id for each in page.jobs], page.total) == ([each.id for each in whole.jobs], whole.total)


def runs(*paces, **last):
    def run(number, pace):
        account = made_up_account(str(number), lost=10, ended=MIDNIGHT + 1000 * number)
        counts = {"samples": pace, "step_seconds": 1}
        return replace(account, name="bert", gpu_model="H100", counts=counts, settings={"driver": "570"})

    *earlier, newest = (run(*each) for each in enumerate(paces))
    return [*earlier, replace(newest, **last)]


def test_a_slower_job_says_what_differs(ask):
    devices = made_up_account("4", node="node9").devices
    jobs = runs(100, 101, 99, 100, 70, lost_seconds={"thermal": 36}, settings={"driver": "580"}, devices=devices)
    (listed,), (own,) = ask(jobs, asks=ALL).slower, ask(jobs, id="4").jobs
    assert listed.earlier == own.earlier == ask(jobs, asks=ALL, search="4").slower[0].earlier
    assert (
        "It is 30% slower than the 4 earlier runs of this name on this GPU model: 70 samples a second for each rank,"
        " against 100.\nWhat differs: it lost 30% to a GPU that is too hot, and they 0%; it ran on node9, which none of"
        " them used; driver: 570 -> 580."
    ) in as_text(reports(ask(jobs, id="4")))


@pytest.mark.parametrize(
    "jobs",
    [
        runs(100, 100, 100, 50),
        runs(100, 140, 70, 120, 90, 50),
        runs(100, 101, 99, 115, 100, 50),
        runs(100, 100, 100, 100, 50, user="another"),
        runs(100, 100, 100, 100, 50, name="gpt"),
        runs(100, 100, 100, 100, 50, gpu_model="A100"),
        runs(100, 100, 100, 100, 50, counts={"steps": 5, "step_seconds": 1}),
    ],
    ids=["too few", "too varied", "one much faster", "user", "name", "model", "unit"],
)
def test_nothing_is_said_without_runs_to_judge_by(ask, jobs):
    assert (ask(jobs, asks=ALL).slower, ask(jobs, id=jobs[-1].id).jobs[0].earlier) == ([], None)


def test_a_viewer_is_never_compared_with_or_ranked_among_hidden_jobs(ask):
    answer = ask([*runs(100, 100, 100, 100, 50), *JOBS], asks=ALL, owners=("ann",))
    assert ([each.name for each in answer.users], answer.slower, answer.total) == (["ann"], [], 1)


def test_an_id_that_is_used_again_keeps_each_run(ask):
    old, new = made_up_account("5", user="ann"), made_up_account("5", user="bob", ended=MIDNIGHT + 9000)
    assert [each.user for each in ask([old, new], id="5", at=old.started).jobs] == ["ann"]
    assert [each.seconds for each in ask([old, new], asks=ALL).fixes[0].costliest_jobs] == [30, 30]


def test_a_search_ignores_case_and_a_time_before_the_records_is_named_so(ask):
    jobs = [made_up_account("1", user="Émile")]
    assert ask(jobs, search="émile").total == 1
    assert "There are no records" in as_text(overview(ask(jobs, asks=ALL, since=5, until=9), ALL, 5))


def allocated(story, **slurm):
    def owners(_, pids):
        job = owner(*pids, job="5")
        return [replace(job, slurm=replace(job.slurm, **slurm))] if pids or "name" in slurm else []

    return with_owners(Story(story).windows, owners)


def test_a_gpu_is_listed_from_when_it_went_idle_in_the_account_and_in_the_metrics():
    began = time.time() - 70
    bookkeeper = kept(allocated((FED * 20, EMPTY * 50), name="bert", account="nlp"), midnight=began)
    for accounts in (bookkeeper.accounts(Query())[0], bookkeeper.reduced_accounts()):
        answer = answered(Query(asks=frozenset({Question.IDLE})), lambda _, own=accounts: own, node="node1")
        (gpu,) = answer.idle
        assert (gpu.node, gpu.gpu, gpu.id, gpu.user, gpu.name, gpu.group) == ("node1", 0, "5", "user1", "bert", "nlp")
        assert gpu.since - began == approx(20, abs=2)
    assert "user1" in as_text(overview(answer, {Question.IDLE}, 0))
    works_again = kept(allocated((EMPTY * 50, FED * 6), name="bert"), midnight=began)
    assert works_again.counters.records[0].idle_since_timestamp_seconds == {}


def test_the_pace_is_published_once_the_job_has_ended_and_a_scripts_name_never():
    def named(name):
        def owners(_, pids):
            job = owner(*pids, job="5")
            members = tuple(replace(each, script="secret.py") for each in job.members)
            return [replace(job, members=members, slurm=replace(job.slurm, name=name))] * bool(pids)

        keepers = followed(with_owners(Story((EMPTY * 2, FED * 60, EMPTY * 20)).windows, owners))
        seen = [(it.counters.records, it.accounts(Query())[0]) for it in keepers]
        return [records[0] for records, _ in seen if records], seen[-1][1][0].name

    records, name = named("bert")
    assert (name, [bool(each.names.pace) for each in (records[20], records[-1])]) == ("bert", [False, True])
    records, name = named("secret.sh")
    assert (name, "secret" in repr(records), bool(records[-1].names.pace)) == ("secret.sh", False, True)
    records, name = named("wrap")
    assert (name, "secret" in repr(records), records[-1].names.pace) == ("secret.py", False, {})


@pytest.mark.parametrize(
    ("pod", "name"),
    [
        ("llama-worker-3", "llama"),
        ("bert-x7k2p", "bert"),
        ("exp-1041", "exp"),
        ("train-gpt2b-0", "train-gpt2b"),
        ("gpt-small", "gpt-small"),
    ],
)
def test_the_runs_of_a_pod_share_a_name(pod, name):
    assert scheduler_name(Workload(gpu=0, uuid="", workload_namespace="ml", workload_pod=pod)) == name
