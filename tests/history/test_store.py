"""The history on disk, and what can go wrong with it."""

import contextlib
import json
import os
import sqlite3
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.history import archive as archive_module
from gpuwhy.history import store as store_module
from gpuwhy.history.answers import answered
from gpuwhy.history.archive import Archive, Retention
from gpuwhy.history.bookkeeper import Bookkeeper
from gpuwhy.history.documents import as_json, parse_account, parse_answer, stored_text
from gpuwhy.history.query import Query
from gpuwhy.history.store import HistoryError, Store
from gpuwhy.model.account import mfu_of
from gpuwhy.model.answer import Answer
from tests.diagnosis.stories import EMPTY, READS, Story
from tests.history.accounts import BY_USER, MIDNIGHT, kept, made_up_account, owner, with_owners
from tests.support.tools import need_root, tool

DAY = 86400
FOREVER = Retention(seconds=1e10, bytes=1e12)


def filled(folder, *accounts, oldest=0, most_bytes=1e12):
    store = Store(folder)
    store.save({each.id: each for each in accounts}, oldest, most_bytes)
    return store


def ids(store, **query):
    return [each.id for each in store.answer(Query(**query)).jobs]


def archive_with_a_job(folder):
    story = Story((EMPTY * 4, READS * 12, EMPTY * 4))
    bookkeeper = kept(with_owners(story.windows, lambda at, pids: [owner(*pids, job="5")] * bool(pids)))
    return Archive(bookkeeper, folder, FOREVER)


def state(archive):
    return next(iter(archive.records()[-1].state))


def test_an_account_comes_back_as_it_was_and_only_its_owner_can_read_the_file(tmp_path):
    store = filled(tmp_path / "new?folder#", account := made_up_account("5", text="ü'\";--"))
    assert as_json(store.answer(Query(id="5")).jobs) == as_json([account])
    assert [each.stat().st_mode & 0o77 for each in (store.path, store.path.parent)] == [0, 0]


@given(
    held=st.floats(0.01, 3),
    lost=st.floats(0, 1),
    mfu=st.floats(0, 1),
    peak=st.sampled_from(["estimated_peak_seconds", "reported_peak_seconds"]),
)
def test_rounding_for_the_history_changes_no_figure_that_is_shown(held, lost, mfu, peak):
    account = made_up_account("5", lost=lost * held, seconds=held)
    account.counts = {"estimated_seconds": held, peak: mfu * held}
    assert as_json(parse_account(stored_text(account))) == as_json(account)


@pytest.mark.parametrize(
    ("sums", "method"),
    [
        ({"reported_peak_seconds": 1}, "reported"),
        ({"estimated_peak_seconds": 0.5, "estimated_seconds": 2}, "tensor_activity"),
    ],
)
def test_the_public_json_has_no_bookkeeping_and_still_gives_the_mfu(sums, method):
    account = replace(made_up_account("1"), processes=["7@1"], counts={name: 30.0 * sums[name] for name in sums})
    account.timeline[0].counts = {"steps": 3} | sums
    text = json.dumps(as_json(Answer(jobs=[account])))
    assert [name for name in ("processes", *sums) if name in text] == []
    (read,) = parse_answer(text).jobs
    assert read.mfu == mfu_of(read.timeline[0].counts, 4) == (0.25, method)
    assert parse_account(stored_text(account)) == account


def test_jobs_are_found_ranked_and_summed(tmp_path):
    tasks = [replace(made_up_account(f"7_{n}", lost=n, user="user2"), slurm_job=str(8 + n)) for n in range(1, 4)]
    store = filled(tmp_path, made_up_account("1", 50, ended=MIDNIGHT - 100), made_up_account("2", 9), *tasks)
    assert ids(store, limit=3) == ["1", "2", "7_3"]
    assert ids(store, since=MIDNIGHT - 50, user="user1") == ["2"]
    assert [ids(store, id=each) for each in ("7_2", "10", "slurm:2", "", "%", "' OR 1 --")] == [
        ["7_2"],
        ["7_2"],
        ["2"],
        [],
        [],
        [],
    ]
    assert len(store.answer(Query(id="7", limit=1)).jobs[0].tasks) == 3
    with store.searching(except_rows=["2"]) as stored:
        found = answered(Query(asks=BY_USER, limit=2), lambda _: [], stored)
    assert (found.total, len(found.jobs)) == (4, 2)
    assert [(each.name, each.jobs, each.lost_seconds) for each in found.users] == [
        ("user1", 1, {"cpu_main": 50}),
        ("user2", 3, {"cpu_main": 6}),
    ]


def test_the_oldest_jobs_go_past_the_age_and_past_the_size(tmp_path):
    accounts = [made_up_account(str(number), ended=MIDNIGHT + number) for number in range(200)]
    store = filled(tmp_path, *accounts, oldest=MIDNIGHT + 10)
    assert store.answer(Query()).total == 190
    size = store.path.stat().st_size
    left = sorted(map(int, ids(filled(tmp_path, most_bytes=size / 2))))
    assert (left, size / 3 < store.path.stat().st_size <= size / 2) == (list(range(left[0], 200)), True)


def tidy(folder, monkeypatch, day, running_days=(0,), kept_days=90):
    """Starts an exporter with the clock at `day`, and lets it save after each of `running_days`."""
    archive = Archive(Bookkeeper("node1"), folder, Retention(kept_days * DAY, 1e9))
    for running in running_days:
        clocks = SimpleNamespace(
            time=lambda at=day + running: MIDNIGHT + at * DAY, monotonic=lambda at=running: at * DAY
        )
        monkeypatch.setattr(archive_module, "time", clocks)
        archive.save()
    os.close(archive._folder_lock)
    return sorted(map(int, ids(Store(folder))))


def on_days(*days):
    return [made_up_account(str(day), ended=MIDNIGHT + day * DAY) for day in days]


def test_accounts_expire_as_jobs_or_a_running_exporter_show_that_time_has_passed(tmp_path, monkeypatch):
    filled(tmp_path, *on_days(*range(0, 100, 5)))
    assert tidy(tmp_path, monkeypatch, 101) == list(range(15, 100, 5))
    assert tidy(tmp_path, monkeypatch, 101, running_days=(0, 80)) == [95]


def test_a_clock_that_is_months_ahead_removes_nothing_however_often_jobs_run_and_it_restarts(tmp_path, monkeypatch):
    filled(tmp_path, *on_days(0, 5, 10))
    for day in range(400, 420):
        assert tidy(tmp_path, monkeypatch, day + 0.5)[:3] == [0, 5, 10]
        filled(tmp_path, *on_days(day))
    assert len(tidy(tmp_path, monkeypatch, 11)) == 23, "nor does putting it right"


def test_a_short_history_also_survives_a_wrong_clock_and_expires_under_a_right_one(tmp_path, monkeypatch):
    filled(tmp_path, *on_days(0, 1, 2))
    assert tidy(tmp_path, monkeypatch, 200, kept_days=3) == [0, 1, 2]
    assert tidy(tmp_path, monkeypatch, 4.5, kept_days=3) == [2]


def test_a_process_whose_gpu_went_down_may_still_run(tmp_path):
    unseen = (replace(made_up_account(each), end_was_seen=False) for each in ("pid-1", "2"))
    assert list(filled(tmp_path, *unseen, made_up_account("pid-3")).running()) == ["pid-1"]


def test_what_is_in_memory_stands_in_for_its_stored_version(tmp_path):
    archive = archive_with_a_job(tmp_path)
    filled(tmp_path, made_up_account("1"))
    for _ in range(2):
        answer = archive.answer(Query(asks=BY_USER))
        assert ([each.id for each in answer.jobs], answer.total) == (["1", "5"], 2)
        assert (answer.users[0].jobs, answer.users[0].held_seconds) == (2, approx(132))
        archive.save()


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def garble_a_page(path):
    with path.open("r+b") as file:
        file.seek(-4096, os.SEEK_END)
        file.write(b"\xff" * 4096)


HARMS = {
    "text": ("damaged", lambda path: path.write_text("These are someone's notes.\n")),
    "one byte": ("damaged", lambda path: path.write_text("\n")),
    "cut off": ("damaged", lambda path: os.truncate(path, path.stat().st_size // 2)),
    "a bad page": ("damaged", garble_a_page),
    "another program's": ("damaged", lambda path: execute(path, "PRAGMA application_id = 0; PRAGMA user_version = 0")),
    "a missing table": ("damaged", lambda path: execute(path, "DROP TABLE accounts")),
    "a newer schema": ("newer", lambda path: execute(path, "PRAGMA user_version = 3")),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_file_that_is_not_understood_is_left_alone_until_it_is_moved_away(tmp_path, caplog, harm):
    path, (expected, do_harm) = filled(tmp_path, *map(made_up_account, "1234")).path, HARMS[harm]
    do_harm(path)
    before, archive = path.read_bytes(), archive_with_a_job(tmp_path)
    for _ in range(2):
        archive.save()
    assert (state(archive), path.read_bytes(), len(caplog.records)) == (expected, before, 1)
    answer = archive.answer(Query(id="5"))
    assert (len(answer.jobs), str(path) in answer.notes[0]) == (1, True)
    path.rename(tmp_path / "old")
    archive.save()
    assert (state(archive), ids(Store(tmp_path))) == ("ok", ["5"])


def test_one_garbled_account_costs_only_itself(tmp_path):
    store = filled(tmp_path, *map(made_up_account, "12"))
    execute(store.path, """UPDATE accounts SET json = replace(json, '"started":', '"started":9') WHERE number = 1""")
    found = store.answer(Query())
    assert ([each.id for each in found.jobs], "1 account in it" in found.notes[0]) == (["2"], True)


def test_a_lock_only_delays_the_saving(tmp_path, monkeypatch):
    monkeypatch.setattr(store_module, "_LOCK_PATIENCE", 0)
    store, archive = filled(tmp_path, made_up_account("1")), archive_with_a_job(tmp_path)
    with contextlib.closing(sqlite3.connect(store.path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        archive.save()
        assert (state(archive), [each.id for each in archive.answer(Query()).jobs]) == ("locked", ["5"])
        with pytest.raises(HistoryError, match="locked by another program"):
            store.answer(Query())
    archive.save()
    assert (state(archive), ids(store)) == ("ok", ["1", "5"])


def test_a_second_exporter_keeps_out_of_the_folder(tmp_path):
    first, second = (Archive(Bookkeeper("node1"), tmp_path, FOREVER) for _ in range(2))
    first.save()
    second.save()
    assert (state(first), state(second), "another gpuwhy" in second.answer(Query()).notes[0]) == ("ok", "locked", True)


@pytest.mark.parametrize("ends", [True, False])
@pytest.mark.parametrize("late", ["neither", "first", "second"])
def test_a_job_that_two_exporters_saw_is_saved_once_when_the_second_takes_over(tmp_path, late, ends):
    def exporter(name):
        story = Story((READS * 30, *[EMPTY * 8] * ends))
        windows = list(with_owners(story.windows, lambda at, pids: [owner(*pids, job="5")] * bool(pids)))
        return Archive(kept(windows[len(windows) * 2 // 3 if name == late else 0 :]), tmp_path, FOREVER)

    def held(answer):
        return [each.held_seconds for each in answer]

    first, second = exporter("first"), exporter("second")
    (fullest,) = max(held(each.answer(Query()).jobs) for each in (first, second))
    first.save()
    second.save()
    assert second.answer(Query()).total == 1
    os.close(first._folder_lock)
    second.save()
    assert held(Store(tmp_path).answer(Query()).jobs) == [approx(fullest)]
    assert (state(second), second.answer(Query()).total) == ("ok", 1)


def test_a_full_disk_only_delays_the_saving(tmp_path, cleanup):
    need_root("a small file system")
    subprocess.run([tool("mount"), "-t", "tmpfs", "-o", "size=256k", "tmpfs", tmp_path], check=True)
    cleanup.callback(subprocess.run, [tool("umount"), "--lazy", tmp_path], check=True)
    store, archive = filled(tmp_path, made_up_account("1")), archive_with_a_job(tmp_path)
    with contextlib.suppress(OSError):
        (tmp_path / "filler").write_bytes(bytes(2**20))
    archive.save()
    answer = archive.answer(Query())
    assert (state(archive), len(answer.jobs), "is full; make room" in answer.notes[0]) == ("full", 2, True)
    (tmp_path / "filler").unlink()
    archive.save()
    assert (state(archive), ids(store)) == ("ok", ["1", "5"])


def test_a_path_that_is_a_file_says_so(tmp_path):
    (tmp_path / "file").write_text("precious")
    archive = Archive(Bookkeeper("node1"), tmp_path / "file", FOREVER)
    archive.save()
    assert (state(archive), "check --history.path" in archive.answer(Query()).notes[0]) == ("failed", True)
