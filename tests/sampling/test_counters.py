from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gpuwhy.model.cpu import CpuTimes
from gpuwhy.model.rdma import Port
from gpuwhy.sampling.counters import SteadyCounters
from tests.support.stepped import SteppedHost


def iowait(values):
    steady = SteadyCounters()
    return [steady(CpuTimes(seconds_total={"iowait": value}), 0).seconds_total["iowait"] for value in values]


def test_iowait_that_steps_back_is_held_and_not_counted_twice():
    assert iowait([100, 99, 100, 101]) == [100, 100, 100, 101]


def test_a_cpu_that_goes_offline_does_not_freeze_the_counter():
    assert iowait([100, 60, 61]) == [100, 100, 101]


@given(st.lists(st.floats(0, 1e15)))
def test_no_input_makes_a_counter_fall(values):
    assert iowait(values) == sorted(iowait(values))


def disk_after(tree, *states):
    host = SteppedHost(tree.root, "diskstats")
    for at, (reads, milliseconds) in enumerate(states):
        tree.write("proc/diskstats", f"8 0 sda {reads} 0 0 {milliseconds} 0 0 0 0 0 0 0")
        scrape = host.read_at(at)
    return scrape


def test_latency_is_right_across_a_32_bit_wrap(tree):
    scrape = disk_after(tree, (1000, 2**32 - 100), (1100, 200))
    assert scrape.get("storage_latency_seconds", operation="read") == approx(0.003)


def test_a_recreated_disk_is_no_wrap(tree):
    scrape = disk_after(tree, (10**9, 3 * 10**9), (10, 5), (110, 205))
    assert scrape.get("storage_latency_seconds", operation="read") == approx(0.002)


def test_a_cleared_loss_counter_is_not_four_billion_events():
    steady = SteadyCounters()
    ports = [Port(device="a", port="1", loss_events_total={"e": value}) for value in (5, 0, 2)]
    assert [steady(port, 0).loss_events_total["e"] for port in ports] == [5, 5, 7]
