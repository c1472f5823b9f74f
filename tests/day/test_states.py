"""`make day` is too slow for CI, so this shows sooner that its states can still be made."""

from pytest import approx

from tests.day.states import state


def test_a_state_has_the_series_and_the_findings_of_its_verdict():
    slow = state("slow-nfs")
    ((labels, share),) = slow.findings
    assert (labels["pattern"], labels["scope"], share) == ("remote_mount", "cluster", approx(0.7))
    assert "gpuwhy_gpu_bottleneck" in {each.name for each in slow.of_the_gpu}
