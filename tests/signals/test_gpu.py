import pytest
from pytest import approx

from gpuwhy.model.gpu import Gpu, Gpus
from gpuwhy.signals.peaks import rated_clock_hertz
from tests.support.stepped import scrape_of


def scrape_after(*intervals):
    """From (busy share, clock in MHz at the interval's end), a second each, on a GPU rated at 1000 MHz."""
    readings, busy = [], 0
    for at, (share, megahertz) in enumerate(intervals):
        busy += share
        gpu = Gpu(
            gpu=0,
            uuid="u",
            answered=True,
            busy_seconds_total=busy,
            observed_seconds_total={"busy": at},
            clock_hertz={"sm": megahertz * 1e6},
            max_clock_hertz={"sm": 1e9},
        )
        readings.append((at, Gpus(gpus=(gpu,))))
    return scrape_of(readings)


def test_the_low_clock_of_idle_time_does_not_lower_the_ceiling():
    scrape = scrape_after((0, 1000), (1, 1000), (1, 200), (0, 200), (0, 200))
    assert scrape.get("gpu_mfu_ceiling_ratio") == approx(0.5)


def test_the_ceiling_is_capped_at_one():
    assert scrape_after((0, 1100), (1, 1100)).get("gpu_mfu_ceiling_ratio") == 1


@pytest.mark.parametrize(
    ("model", "megahertz"),
    [
        ("NVIDIA H100 80GB HBM3", 1830),
        ("NVIDIA H100 PCIe", 1620),
        ("NVIDIA H200 NVL", 1545),
        ("NVIDIA GH200 480GB", 1830),
        ("NVIDIA H20", None),
        ("NVIDIA GB200", None),
        ("NVIDIA GeForce RTX 4090 Laptop GPU", None),
    ],
)
def test_rated_clocks_match_whole_words(model, megahertz):
    assert rated_clock_hertz(model) == (megahertz and megahertz * 1e6)
