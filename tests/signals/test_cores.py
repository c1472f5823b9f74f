from dataclasses import replace
from types import SimpleNamespace

import pytest

from gpuwhy.model.job import Job
from gpuwhy.model.window import Sample
from gpuwhy.signals.cores import CoreLoad, allowed_cores
from gpuwhy.signals.job import job_profile
from tests.support.scenes import PID, thread


@pytest.mark.parametrize(
    ("lists", "cores"), [(["0-7", "0-3"], 8), (["0-3,8", "2-5", "3"], 7), (["0-1", "0-1"], 2), ([""], 0)]
)
def test_a_core_that_several_threads_may_use_counts_once(lists, cores):
    assert allowed_cores([SimpleNamespace(intervals=[SimpleNamespace(allowed_cpus=each)]) for each in lists]) == cores


def test_a_thread_that_was_visited_late_uses_no_more_than_its_core():
    late = replace(thread(PID, running=2.4), seconds=3, allowed_cpus="2")
    job = job_profile([Sample(1, Job(pid=PID, seconds=1, threads=(late,)))], lambda *_: 1)
    assert CoreLoad([]).seen_by(job, job.threads).used == 1
