import pytest
from pytest import approx

from gpuwhy.model.gpu import GpuProduct, GpuSetup
from tests.support.scenes import HEALTHY_INSIDE, PID, finding_of, scene, thread


def busy_gpu(megahertz=1830, reason=None, **inside):
    throttled = {reason: 1} if reason else {}
    power = {"power_watts": 500, "power_limit_watts": 500, "setup": GpuSetup(default_power_limit_watts=700)}
    clocks = {"clock_hertz": {"sm": megahertz * 1e6}, "throttled": throttled}
    return finding_of(scene(1, [], inside=HEALTHY_INSIDE | inside, **clocks, **power))


@pytest.mark.parametrize(
    ("megahertz", "reason", "expected"),
    [
        (1560, "sw_power_cap", "none"),
        (1550, "sw_power_cap", "power"),
        (900, "hw_power_brake", "power"),
        (1200, "sw_thermal", "thermal"),
        (1200, "application_clocks", "clock"),
    ],
)
def test_throttling_needs_a_material_loss_of_clock(megahertz, reason, expected):
    finding = busy_gpu(megahertz, reason)
    assert finding.cause == expected
    assert finding.wasted_ratio == approx(0 if expected == "none" else 1 - megahertz / 1830)


@pytest.mark.parametrize(
    ("inside", "expected"),
    [
        ({}, "none"),
        ({"dram": 0.85, "tensor": 0.1}, "vram_bandwidth"),
        ({"dram": 0.75, "tensor": 0.6}, "none"),
        ({"sm": 0.2, "tensor": 0.05, "dram": 0.05}, "small_kernels"),
        ({"tensor": 0, "fp32": 0.6}, "no_tensor_cores"),
        ({"tensor": 0, "fp32": 0}, "none"),  # FP64 or integer work
        ({"sm": 0.12, "tensor": 0, "dram": 0, "fp32": 0}, "unknown"),  # it is too early to call it a hang
        ({"sm": 0, "tensor": 0, "dram": 0, "fp32": 0}, "none"),  # broken counters
    ],
)
def test_busy_but_inefficient(inside, expected):
    assert busy_gpu(**inside).cause == expected


@pytest.mark.parametrize(("limit", "expected"), [(750, "none"), (550, "power")])
def test_a_model_that_never_holds_its_rated_clock_is_blamed_only_under_a_lowered_limit(limit, expected):
    product = GpuProduct(model="AMD Instinct MI300X OAM", driver_version="", pci_bus_id="")
    clocks = {"clock_hertz": {"sm": 1.6e9}, "max_clock_hertz": {"sm": 2.1e9}, "throttled": {"at_power_limit": 1}}
    assert (
        finding_of(scene(1, [], product=product, power_watts=limit, power_limit_watts=limit, **clocks)).cause
        == expected
    )


def test_before_hopper_the_inside_is_a_blind_spot():
    finding = finding_of(scene(1, []))
    assert finding.cause == "none"
    assert "Hopper" in finding.blind_spots[0]


def test_of_throttling_and_starvation_the_dearer_wins():
    def finding(busy):
        hot = {"clock_hertz": {"sm": 1.2e9}, "throttled": {"hw_thermal": 1}}
        return finding_of(scene(busy, [thread(PID, handoff=1), thread(200, read=1)], **hot))

    assert (finding(0.3).cause, finding(0.3).also[-1][:7]) == ("storage_read", "thermal")
    assert (finding(0.85).cause, finding(0.85).also[-1][:12]) == ("thermal", "storage_read")


@pytest.mark.parametrize(
    ("lanes", "rate", "advice"),
    [(16, 40e9, "second CUDA stream"), (8, 20e9, "second CUDA stream"), (4, 10e9, "reseat"), (16, 1e9, None)],
)
def test_copies_count_if_they_can_fill_the_gap(lanes, rate, advice):
    link = {"pcie_generation": {"current": 5, "max": 5}, "pcie_lanes": {"current": lanes, "max": 16}}
    finding = finding_of(scene(0.4, [thread(PID, running=1)], pcie={"receive": rate}, **link))
    assert advice in finding.action if advice else finding.cause == "cpu_main"
