"""The steps that an account counts, on made-up windows."""

import pytest
from pytest import approx

from gpuwhy.model.metric import Distribution
from gpuwhy.model.training import JobReport, JobReports, Progress
from tests.history.accounts import accounts_in, kept, owner, with_owners
from tests.support.scenes import PID, gpu_at, window_of


def windows(stepping, is_closed=False):
    """The job takes ten steps in each of these seconds."""

    def progress(second):
        past = [each for each in stepping if each <= second]
        return Progress(elapsed=past[-1], steps=10 * len(past) - 9, samples=0, tokens=0, flops=0, phase_seconds={})

    readings = []
    for second in range(101):
        now = progress(second)
        report = JobReport(
            pid=PID,
            number=0,
            progress=now,
            earlier=progress(max(now.elapsed - 1, 0)),
            step_times=Distribution((), 0, 0),
            silent_seconds=second - now.elapsed,
            is_closed=is_closed and second > stepping[-1],
        )
        readings += [(second, gpu_at(second, second)), (second, JobReports(reports=(report,), refused_total={}))]
    return [window_of([each for each in readings if now - 30 <= each[0] <= now], 30) for now in range(2, 101, 2)]


@pytest.mark.parametrize(
    ("stepping", "is_closed", "rate"),
    [(range(21), False, 2), ([*range(21), *range(81, 101)], False, 4), (range(21), True, 10)],
    ids=["it stands still", "it goes on", "it is done"],
)
def test_the_rate_counts_the_time_in_which_a_job_stands_still_once(stepping, is_closed, rate):
    (account,) = accounts_in(kept(with_owners(windows(stepping, is_closed), lambda *_: [owner(PID)]))).values()
    assert account.counts["steps"] / account.counts["step_seconds"] == approx(rate, rel=0.05)
