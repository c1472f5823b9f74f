"""Where each finding's fault lies, and the counters that carry it to the alerts."""

import pytest
from pytest import approx

from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.origin import origin_of
from gpuwhy.diagnosis.procedure import verdicts
from gpuwhy.history.finding_counters import MOST_SERIES, FindingCounters, finding_key
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.storage import Filesystem, Filesystems
from gpuwhy.settings.config import Config
from gpuwhy.signals.facts import Facts
from tests.diagnosis.cases import CASES
from tests.diagnosis.stories import DECODES, EMPTY, FED, Part, Story
from tests.gpu_runs import RUNS
from tests.gpu_runs.stacks import with_stacks
from tests.history.accounts import kept, with_owners
from tests.history.test_bookkeeper import by_pid
from tests.support.made_up_readings import WAITS, io, nfs, workers
from tests.support.scenes import scene


def culprit_in(window):
    return origin_of(verdicts(Facts(window, Config()).gpus)[0].finding)


def reading_from(mountpoint, beside, running=0.02):
    threads = workers(2, running=running, remote_read=1, details=io() | {"remote_mount": mountpoint})
    return scene(0.3, [WAITS, *threads], beside=beside)


def mounted(fstype, stuck=False):
    mount = Filesystem(mountpoint="/data", fstype=fstype, stuck=stuck, read_only=False)
    return lambda _: [Filesystems(filesystems=(mount,))]


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        (CASES["hot_light_server"].window, ("gpu", "")),
        (CASES["a_crowded_disk"].window, ("node", "nvme0n1")),
        (CASES["a_lossy_path"].window, ("cluster", "the IP network")),
        (CASES["a_tracker_in_the_loop"].window, ("job", "")),
        (CASES["small_files"].window, ("job", "")),
        (reading_from("/data", nfs(0)), ("cluster", "server:/data")),
        (reading_from("/data", mounted("gpfs")), ("cluster", "/data")),
        (reading_from("/only/in/its/container", mounted("gpfs")), ("job", "")),
        (reading_from("/data", mounted("nfs4", stuck=True), running=0), ("outage", "/data")),
    ],
)
def test_the_origin_of(window, expected):
    assert culprit_in(window) == expected


def test_every_real_run_is_its_jobs_own_problem():
    assert {culprit_in(with_stacks(run)) for run in RUNS.values()} == {("job", "")}


def test_each_job_is_counted_its_own_findings_and_a_private_site_gets_them_without_names():
    parts = (EMPTY * 6, Part(0.1, pid=16) * 100, DECODES * 50, FED * 20)
    counters = kept(with_owners(Story(parts).windows, by_pid)).counters
    large = [each for each in counters.findings.records if each.lost_seconds_total > 5]
    assert [(each.workload, each.user, each.cause, each.pattern, each.lost_seconds_total) for each in large] == [
        ("slurm:16", "user1", "cpu_main", "", approx(90, abs=2)),
        ("slurm:100", "user1", "cpu_loader", "few_workers", approx(30, abs=2)),
    ]
    nameless = counters.nameless_findings.records
    assert sum(each.lost_seconds_total for each in nameless) == approx(120, abs=3)
    assert not any(hasattr(each, "workload") for each in nameless)


def test_the_series_are_capped_and_end_after_their_last_loss():
    counters = FindingCounters()
    keys = [
        finding_key(Gpu(gpu=number, uuid="u"), Finding("swapping", Cause.SWAP), None)
        for number in range(MOST_SERIES + 9)
    ]
    counters.add(dict.fromkeys(keys, 1), now=0)
    assert [each.gpu for each in counters.records] == list(range(9, MOST_SERIES + 9))
    counters.add({keys[9]: 2}, now=200)
    counters.add({}, now=400)
    assert [(each.gpu, each.lost_seconds_total) for each in counters.records] == [(9, 3)]
