"""What each job is booked, in made-up stories and in the real runs."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.history.bookkeeper import MOST_IN_MEMORY, Bookkeeper
from gpuwhy.history.counters import MOST_WORKLOADS, OTHER
from gpuwhy.history.query import Query
from gpuwhy.history.sums import MOST_PERIODS, period_at
from gpuwhy.model.gpu import Gpus
from gpuwhy.model.window import SourceState
from gpuwhy.web.privacy import Viewer
from tests.diagnosis.stories import DECODES, EMPTY, FED, GIB, PREPARES, READS, SPINS, Part, Story
from tests.gpu_runs import RUNS
from tests.history.accounts import MIDNIGHT, accounts_in, followed, kept, made_up_account, owner, pod, with_owners
from tests.support.replays import moments, windows
from tests.support.scenes import PID, gpu_at
from tests.support.stepped import window_of


def by_pid(at, pids):
    return [owner(pid, job=str(pid)) for pid in pids]


def accounts_of(parts, owners=by_pid, **options):
    return accounts_in(kept(with_owners(Story((*parts, EMPTY * 6), **options).windows, owners)))


def test_one_jobs_loss_is_not_booked_to_the_next():
    found = accounts_of((EMPTY * 6, Part(0.1, pid=16) * 150, replace(FED, pid=17) * 60))
    starved, healthy = found["16"], found["17"]
    assert (starved.held_seconds, starved.lost_seconds["cpu_main"]) == approx((150, 135), abs=1)
    assert (healthy.held_seconds, healthy.lost) == approx((60, 0), abs=0.5)
    assert (starved.started, starved.ended, healthy.started) == (MIDNIGHT + 6, MIDNIGHT + 156, MIDNIGHT + 156)
    assert (starved.findings[0].cause, starved.findings[0].lost_seconds) == ("cpu_main", approx(135, abs=1))
    assert starved.findings[0].evidence[0].startswith("the main thread is on a CPU 100% of the time: at least 90%")


def test_array_tasks_keep_their_id_while_their_names_come_and_go_and_add_up():
    def tasks(at, pids):
        """The mapping file names a job before its cgroup does, and for longer."""
        job, task, since = ("8", "7_0", 6) if at <= 46 else ("9", "7_1", 46)
        is_named = since + 2 < at < since + 39
        return [owner(*pids, job=job, task=task * is_named, user="user1" * is_named)] if pids else []

    story = Story((EMPTY * 6, Part(0.375, pid=8) * 40, Part(0.375, pid=9) * 40, EMPTY * 6))
    bookkeeper = kept(with_owners(story.windows, tasks))
    lost = {name: (each.user, each.lost) for name, each in accounts_in(bookkeeper).items()}
    assert lost == {"7_0": ("user1", approx(25, abs=1)), "7_1": ("user1", approx(25, abs=1))}
    assert [(each.workload, each.user) for each in bookkeeper.counters.records] == [
        ("slurm:7_0", "user1"),
        ("slurm:7_1", "user1"),
    ]
    (whole,) = Query(id="7").answer(bookkeeper.accounts(Query(id="7"))[0]).jobs
    assert (whole.id, whole.held_seconds, whole.lost, len(whole.tasks)) == ("7", approx(80), approx(50, abs=2), 2)
    assert [each.id for each in bookkeeper.accounts(Query(id="9"))[0]] == ["7_1"]


def test_an_allocation_counts_before_and_after_its_process():
    parts = (EMPTY * 26, PREPARES * 20, FED * 30, EMPTY * 10)
    (job,) = accounts_of(
        parts, lambda at, pids: [owner(*pids, job="5")] * (6 < at <= 86), gpu={"power_watts": 300}
    ).values()
    assert (job.held_seconds, job.lost_seconds) == (
        approx(80),
        {"idle": approx(30, abs=1), "starting": approx(20, abs=1)},
    )
    assert (job.findings[0].cause, job.findings[0].pattern, job.user) == ("idle", "allocated", "user1")
    assert (job.energy_joules, job.peak_vram_bytes) == (approx(80 * 300), 20 * GIB)


def test_energy_comes_from_the_drivers_counter_and_mfu_from_the_tensor_cores():
    gpu = {"energy_joules_total": lambda at: 500.0 * at, "power_watts": 1, "max_clock_hertz": {"sm": 1830e6}}
    (job,) = accounts_of((EMPTY * 6, FED * 40), gpu=gpu).values()
    assert (job.energy_joules, job.mfu) == (approx(40 * 500), (approx(0.96 * 0.6), "tensor_activity"))


@pytest.mark.parametrize(("figures", "shares"), [({PID: 0.3, 99: 0.1}, (0.75, 0.25)), ({}, (0.5, 0.5))])
def test_a_shared_gpu_is_split_and_one_jobs_verdict_is_not_the_others(figures, shares):
    found = accounts_of((replace(READS, beside=99) * 40,), gpu={"process_busy_ratio": figures})
    watched, other = found[str(PID)], found["99"]
    assert (watched.held_seconds, other.held_seconds) == approx([40 * each for each in shares])
    assert watched.shared_seconds == watched.held_seconds
    assert watched.lost_seconds == {"storage_read": approx(0.6 * watched.held_seconds)}
    assert [(each.cause, each.evidence, each.code) for each in other.findings] == [("unknown", [], [])]


def test_two_launches_in_a_row_with_the_same_address_are_two_jobs():
    def ranks(at, pids):
        return [owner(*pids, launch="ranks 5", age=at - (3 if pids[0] == 1 else 36.5))] if pids else []

    parts = (EMPTY * 6, replace(FED, pid=1) * 10, replace(FED, pid=1, beside=2) * 20, replace(FED, pid=3) * 30)
    assert {name: each.held_seconds for name, each in accounts_of(parts, ranks).items()} == {"pid-1": 30, "pid-3": 30}


def test_a_job_that_ends_before_its_kernels_count_as_steps_is_not_said_to_have_started_up():
    (job,) = accounts_of((EMPTY * 30, DECODES * 10)).values()
    assert job.lost_seconds == {"unknown": approx(6)}


def test_the_idle_time_of_a_verdict_that_a_killed_exporter_left_open_is_unknown():
    second = Bookkeeper("node1")
    second.restore(kept(with_owners(Story((EMPTY * 30, DECODES * 12)).windows, by_pid)).unsaved()[0])
    (job,) = accounts_in(second).values()
    assert (job.held_seconds, job.open_seconds, job.lost_seconds) == (11, 0, {"unknown": approx(0.6 * 11)})
    assert [sum(each.lost for each in parts) for parts in (job.timeline, job.devices)] == approx([job.lost] * 2)


def test_an_account_never_passes_from_one_job_to_another():
    def adopted(at, pids):
        return [owner(*pids, job="100" if 20 < at <= 40 else "101" if 40 < at <= 70 else "")] * bool(pids)

    found = accounts_of((EMPTY * 6, READS * 74), adopted)
    assert {name: each.held_seconds for name, each in found.items()} == {f"pid-{PID}": 24, "100": 20, "101": 30}


def test_pods_of_two_users_with_one_name_have_an_account_each():
    story = Story((EMPTY * 6, replace(FED, pid=1) * 20, replace(FED, pid=2) * 30, EMPTY * 6))
    seen = with_owners(story.windows, lambda at, pids: [pod(pid, user=f"user{pid}") for pid in pids])
    assert {each.user: each.held_seconds for each in kept(seen).accounts(Query())[0]} == {"user1": 20, "user2": 30}


def test_a_slurm_id_that_another_user_gets_next_is_another_job():
    story = Story((EMPTY * 6, replace(FED, pid=1) * 20, EMPTY * 8, replace(FED, pid=2) * 30, EMPTY * 6))
    seen = with_owners(story.windows, lambda at, pids: [owner(pid, job="7", user=f"user{pid}") for pid in pids])
    assert {each.user: each.held_seconds for each in kept(seen).accounts(Query())[0]} == {"user1": 20, "user2": 30}


@pytest.mark.parametrize(("days", "tasks"), [(3, [2]), (60, [1, 1])])
def test_an_array_id_that_comes_again_weeks_later_is_another_array(days, tasks):
    first = replace(made_up_account("7_0"), workload="slurm:7_0")
    times = {name: getattr(first, name) + days * 86_400 for name in ("started", "last_seen")}
    found = Query(id="7").answer([first, replace(first, id="7_1", workload="slurm:7_1", **times)])
    assert [len(each.tasks) for each in found.jobs] == tasks


def test_a_held_verdict_on_a_process_that_has_gone_is_not_shown_to_its_neighbour():
    story = Story((replace(READS, beside=99) * 40, replace(FED, pid=99) * 4))
    seen = with_owners(story.windows, lambda at, pids: [owner(pid, user=f"user{pid}") for pid in pids])
    *_, last = moments(seen)
    verdict = last.tracked[0].verdict
    assert (verdict.pipeline.job.pid, [each.user for each in verdict.workloads]) == (PID, ["user99"])
    assert Viewer(sees_all=False, user="user99").verdict(verdict)["evidence"] == []


def test_a_hang_is_open_until_it_is_named_and_then_booked_whole():
    story = Story((FED * 40, SPINS * 180, EMPTY * 4))
    seen = [accounts_in(each).get(str(PID)) for each in followed(with_owners(story.windows, by_pid))]
    assert (seen[50].lost, seen[50].open_seconds) == (0, approx(60, abs=3))
    assert (seen[-1].lost_seconds, seen[-1].open_seconds) == ({"hang": approx(180, abs=1)}, approx(0))


def test_the_time_before_the_exporter_started_is_not_watched():
    (job,) = accounts_of((READS * 30,), lambda at, pids: [owner(*pids, job="5", age=100 + at)] * bool(pids)).values()
    assert (job.started, job.held_seconds, job.unwatched_seconds) == (MIDNIGHT - 100, 30, 100)


@pytest.mark.parametrize("job", ["5", ""])
def test_the_time_in_which_the_gpu_is_down_is_not_watched(job):
    def down(window):
        history = window.histories[Gpus]
        after = tuple(each for each in history.samples if window.now <= 50 or each.at >= 50)
        state = SourceState.STALE if 30 < window.now < 50 else SourceState.OK
        return replace(window, histories={**window.histories, Gpus: replace(history, state=state, samples=after)})

    story = Story((EMPTY * 6, FED * 74, EMPTY * 6))
    seen = map(down, with_owners(story.windows, lambda at, pids: [owner(*pids, job=job)] * bool(pids)))
    (account,) = accounts_in(kept(each for each in seen if each.now != 50)).values()
    assert (account.held_seconds, account.unwatched_seconds) == approx((54, 20), abs=2)
    assert (account.held_seconds + account.unwatched_seconds, account.end_was_seen) == (approx(74), True)


def restarted(job, goes_on=True):
    """The first exporter is killed after 40 s, and the second starts 20 s later."""

    def owners(since):
        return lambda at, pids: [owner(*pids, job=job, age=since + at)] * bool(pids)

    saved, _ = kept(with_owners(Story((READS * 40,)).windows, owners(0))).unsaved()
    second = Bookkeeper("node1")
    second.restore(saved)
    story = Story((READS * 30 if goes_on else EMPTY * 30, EMPTY * 6))
    (account,) = accounts_in(kept(with_owners(story.windows, owners(60)), second, midnight=MIDNIGHT + 60)).values()
    assert second.unsaved()[0].keys() == saved.keys()
    return account, second.counters.records


@pytest.mark.parametrize("job", ["5", ""])
def test_an_account_goes_on_after_a_restart_while_its_counters_start_again(job):
    account, (counters,) = restarted(job)
    assert (account.held_seconds, account.unwatched_seconds, account.started) == (69, 21, MIDNIGHT)
    assert account.lost_seconds == {"storage_read": approx(0.6 * 69)}
    assert [each.lost_seconds for each in account.findings] == [approx(0.6 * 69)]
    assert counters.gpu_held_seconds_total == 30


def test_an_idle_pod_goes_on_after_a_long_pause_of_the_exporter():
    seen = list(with_owners(Story((EMPTY * 20,)).windows, lambda at, pids: [pod(user="")]))
    second = Bookkeeper("node1")
    second.restore(kept(seen).unsaved()[0])
    (account,) = kept(seen, second, midnight=MIDNIGHT + 1000).accounts(Query())[0]
    assert (account.held_seconds, account.unwatched_seconds) == (38, 981)


def test_one_gpu_of_two_that_is_down_for_a_while_is_not_watched():
    def reading(at):
        (gpu,) = gpu_at(at, 0.95 * at).gpus
        return Gpus(gpus=(gpu, replace(gpu, gpu=1, uuid="GPU-other", answered=not 20 < at <= 80)))

    def window(now):
        readings = [(at, reading(at)) for at in range(max(now - 4, 0), now + 1)]
        return window_of([each for each in readings if now <= 80 or each[0] > 80])

    def on_both(at, pids):
        return [owner(*pids), replace(owner(*pids), gpu=1, uuid="GPU-other")]

    (account,) = accounts_in(kept(with_owners(map(window, range(2, 102, 2)), on_both))).values()
    assert (account.held_seconds, account.unwatched_seconds, account.ended) == (
        approx(138, abs=2),
        approx(60, abs=2),
        None,
    )


def test_a_job_that_has_gone_meanwhile_ends_when_it_was_last_seen():
    account, counters = restarted("5", goes_on=False)
    assert (account.ended, account.end_was_seen, counters) == (MIDNIGHT + 39, False, ())


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(
            st.sampled_from([EMPTY, PREPARES, FED, READS, DECODES, SPINS]), st.integers(2, 12), st.integers(1, 3)
        ),
        min_size=1,
        max_size=5,
    )
)
def test_the_books_balance(parts):
    story = Story((*(replace(part, pid=part.pid and pid) * seconds for part, seconds, pid in parts), EMPTY * 6))
    before = {}
    for bookkeeper in followed(with_owners(story.windows, by_pid), thresholds={"hang_after": "8s"}):
        for each in bookkeeper.counters.records:
            assert (
                before.get(each.workload, 0) <= sum(each.gpu_lost_seconds_total.values()) <= each.gpu_held_seconds_total
            )
            before[each.workload] = sum(each.gpu_lost_seconds_total.values())
    found = accounts_in(bookkeeper)
    for name, account in found.items():
        assert account.held_seconds == sum(seconds for part, seconds, pid in parts if part.pid and str(pid) == name)
        assert sum(each.held_seconds for each in account.timeline) == approx(account.held_seconds)
        totals = (sum(each.lost for each in account.timeline), sum(each.lost_seconds for each in account.findings))
        assert (*totals, before[account.workload]) == approx([account.lost] * 3, abs=1e-4)


def test_a_timeline_stays_coarse_however_long_the_job_runs():
    account = replace(made_up_account("5"), timeline=[], period_seconds=0)
    for minute in range(0, 30 * 24 * 60, 7):
        period_at(account, MIDNIGHT + 60 * minute).held_seconds += 1
    assert MOST_PERIODS / 2 <= len(account.timeline) <= MOST_PERIODS
    assert sum(each.held_seconds for each in account.timeline) == len(range(0, 30 * 24 * 60, 7))


def test_a_sweep_of_thousands_stays_under_the_caps_and_loses_no_time():
    """Four jobs share the GPU, and all give way to new ones each second."""

    def window(now):
        pids = {at: tuple(range(4 * at, 4 * at + 4)) for at in (now - 2, now - 1, now)}
        return window_of([(at, gpu_at(at, 0.95 * at, pids=each, processes=4)) for at, each in pids.items()])

    totals, most = {}, 0
    for bookkeeper in followed(with_owners(map(window, range(3, 504)), by_pid)):
        records = bookkeeper.counters.records
        totals |= {each.workload: each.gpu_held_seconds_total for each in records}
        most = max(most, len(records))
    assert (most, len(bookkeeper.accounts(Query())[1])) == (MOST_WORKLOADS + 1, MOST_IN_MEMORY)
    assert (sum(totals.values()), totals[OTHER] > 0) == (approx(500), True)


@pytest.mark.parametrize("name", ["resnet-gc", "gpt2-tracker", "resnet-io-limit", "llama"])
def test_the_account_of_a_real_run_has_its_cause_and_its_hours(name):
    run = RUNS[name]
    seen = windows(run.recording("root"), 30)
    bookkeeper = kept(seen)
    bookkeeper.close()
    (account,) = accounts_in(bookkeeper).values()
    (start, first), *_, (end, last) = ((at, each.gpus[0]) for at, each in seen[-1].samples(Gpus))
    assert (account.held_seconds, account.open_seconds) == approx((end - start, 0), abs=0.01)
    assert account.energy_joules == approx(last.energy_joules_total - first.energy_joules_total)
    assert [each.cause for each in account.findings[:1]] == [run.cause] * (run.cause != "none")
