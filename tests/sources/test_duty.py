from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.sources.nvml.duty import SampleRing

START, PERIOD = 1_000_000_000, 200_000


def samples(first_tick, shares):
    return [(START + (first_tick + offset) * PERIOD, share) for offset, share in enumerate(shares)]


def primed():
    ring = SampleRing()
    ring.share(samples(-19, [0.5] * 20), 0, 0.5)
    return ring


def test_a_full_ring_gives_its_mean_in_any_order():
    assert primed().share(reversed(samples(1, [1, 1, 0, 0, 0] * 2)), 2, current=0) == approx(0.4)


def test_a_fully_busy_gpu_reads_exactly_one_when_a_sample_comes_late():
    assert primed().share(samples(1, [1] * 9), 2, current=1) == 1


def test_a_burst_before_or_after_a_dry_spell_counts_only_for_its_length():
    assert primed().share(samples(1, [1, 1]), 2, current=0) == approx(0.2)
    assert primed().share(samples(9, [1, 1]), 2, current=1) == approx(0.2)


def test_the_gaps_between_short_bursts_are_not_taken_for_the_period():
    ring = SampleRing()
    bursts = [(START + number * 1_500_000, 1) for number in range(24)]
    ring.share(bursts[:20], 0, current=0)
    assert ring.share(bursts[20:], 6, current=0) == approx(1 / 9)


def test_a_ring_with_a_period_of_a_second_is_not_taken_for_bursts():
    ring = SampleRing()
    slow = [(START + number * 1_000_000, 0.8 if number else 0) for number in range(22)]
    ring.share(slow[:20], 0, current=0)
    assert ring.share(slow[20:], 2, current=0) == approx(0.8)


def test_samples_that_arrive_in_late_batches_are_not_taken_for_idleness():
    assert primed().share(samples(1, [1] * 5), 2, current=1) == approx(1)


def test_the_ring_is_found_again_after_the_drivers_clock_stepped_back():
    ring = primed()
    assert ring.share([], 2, current=0.7) == 0.7
    ring.share(samples(-1000, [0.7] * 10), 2, current=0.7)
    assert ring.share(samples(-990, [0.3] * 10), 2, current=1) == approx(0.3)


SHARES = st.none() | st.floats(0, 1)


@given(st.lists(st.tuples(st.lists(st.tuples(st.integers(0, 10**7), SHARES)), st.floats(0, 20), SHARES), max_size=5))
def test_any_samples_give_a_share(reads):
    ring = SampleRing()
    for read in reads:
        share = ring.share(*read)
        assert share is None or 0 <= share <= 1 + 1e-9
