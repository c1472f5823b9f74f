"""What an account tells of host memory, of its end, and of the time without a GPU. The readings are made up."""

from dataclasses import replace

import pytest

from gpuwhy.cli.report_text import as_text
from gpuwhy.model.account import Account, Loss
from gpuwhy.model.answer import Answer
from gpuwhy.model.memory import Paging
from gpuwhy.model.window import History, Sample, SourceState
from gpuwhy.model.workload import HostMemory, WorkloadUsage
from gpuwhy.report.accounts import reports
from gpuwhy.sources.job.memory import of_its_cgroup
from tests.diagnosis.stories import EMPTY, FED, Story
from tests.history.accounts import accounts_in, kept, made_up_account, owner, with_owners

GIB = 2**30


def text_of(account):
    return " ".join(as_text(reports(Answer(jobs=[account]))).split())


@pytest.mark.parametrize(("limit", "kills", "reason"), [(7, 1, "out_of_memory"), (70, 1, None), (7, 0, None)])
def test_the_exporter_sees_memory_grow_and_run_out(limit, kills, reason):
    def owners(at, pids):
        usage = WorkloadUsage(host_memory=HostMemory(used_bytes=round(at * GIB / 10), limit_bytes=limit * GIB))
        return [replace(owner(*pids, job="12"), usage=usage)] * bool(pids)

    def with_kills(window):
        counts = (Paging(memory_oom_kills_total=kills * (at > 68)) for at in (window.now - 30, window.now))
        samples = tuple(map(Sample, (window.now - 30, window.now), counts))
        history = History(name="vmstat", state=SourceState.OK, samples=samples)
        return replace(window, histories={**window.histories, Paging: history})

    windows = with_owners(Story((EMPTY * 8, FED * 60, EMPTY * 10)).windows, owners)
    account = accounts_in(kept(map(with_kills, windows)))["12"]
    assert (account.end_reason, round(account.peak_memory_bytes / GIB)) == (reason, 7)
    assert "Its host memory grew by 6.0 GiB a minute." in text_of(account)
    assert ("find what grows from step to step" in text_of(account)) == bool(reason)


def test_a_slurm_jobs_memory_is_that_of_all_its_tasks_without_the_page_cache(tmp_path):
    job = tmp_path / "job_7"
    (task := job / "step_0/task_0").mkdir(parents=True)
    for folder, anonymous in ((task, 100), (job, 800)):
        (folder / "memory.stat").write_text(f"anon {anonymous}\nfile 9000\nshmem 50\n")
    (job / "memory.max").write_text("4096\n")
    levels = [str(each) for each in (task, task.parent, job)]
    assert of_its_cgroup(levels, is_scheduled=True) == HostMemory(used_bytes=850, limit_bytes=4096)


def test_a_run_says_for_how_long_it_held_no_gpu():
    account = made_up_account("5", lost=0.0)
    timeline = [*account.timeline[:6], *account.timeline[-6:]]
    account = replace(account, held_seconds=48, timeline=timeline, exit_status=0)
    assert "It held no GPU for 72 s of its 2 min (60%)." in text_of(account)


def test_time_without_a_verdict_does_not_lower_the_speed_up_limit():
    def limit(unjudged):
        loss = Loss(cause="cpu_main", lost_seconds=18, recoverable_seconds=18)
        time = {"held_seconds": 20 + unjudged, "open_seconds": unjudged, "lost_seconds": {"cpu_main": 18}}
        Account(id="1", workload="slurm:1", started=0, last_seen=25, findings=[loss], **time).restate_findings()
        return loss.speedup_limit

    assert limit(6) == limit(0) == 10.9


def test_the_start_up_of_a_short_trial_does_not_lower_the_speed_up_limit():
    def limit(start_up):
        loss = Loss(cause="cpu_main", lost_seconds=18, recoverable_seconds=18)
        time = {"held_seconds": 20 + start_up, "lost_seconds": {"cpu_main": 18, "starting": start_up}}
        Account(id="1", workload="slurm:1", started=0, last_seen=25, findings=[loss], **time).restate_findings()
        return loss.speedup_limit

    assert limit(5) == limit(0) == 10.9
