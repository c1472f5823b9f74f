"""The real exporter and the real pynvml, on the stand-in library."""

import re
from pathlib import Path

import pynvml
import pytest
from pytest import approx

from gpuwhy.sources.nvml.throttle import time_fields
from tests import nvml_double
from tests.nvml_double import A100, H100, MIB, NvmlDouble
from tests.support.processes import Exporter
from tests.support.tools import ROOT, outside_data

CASES = {
    "h100": H100,
    "a100": A100,
    "mig": H100 | {"utilization": None, "gpm": 0},
    "unified memory": A100 | {"memory_total": None},
    "garbage": H100
    | {"garbage_sample": 808_334_905, "energy": 2**63 - 14, "power": 2**32 - 1, "field_4": 2**64 - 1, "gpm_10": "nan"},
    "gpm reads zero": H100 | {"gpm_2": 0, "gpm_5": 0, "gpm_10": 0},
    "gpm denied": H100 | {"gpm": "!4"},
    "odd name": A100 | {"name": 'A"\\\udcff\x1b[31m', "pids": "", "field_82": 0},
    "idle": H100 | {"utilization": 0, "dry_when_idle": 1, "gpm_2": 0, "gpm_5": 0, "throttle_reasons": 0x1},
    "needs a reset": H100 | {"power": "!16", "field_4": 2},
    "configured": A100 | {"name": "Some GPU", "pids": "11 12 13"},
}
GPU = {case: index for index, case in enumerate(CASES)}


@pytest.fixture(scope="module")
def scrape(nvml_library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    gpus = NvmlDouble(nvml_library, folder / "state", *CASES.values())
    config = folder / "gpuwhy.yml"
    config.write_text("gpus:\n  roles: {1: inference, GPU-made-up-2: inference}\n  rated_clocks: {Some GPU: 2820MHz}\n")
    with Exporter(folder / "log", f"--config.file={config}", environment=gpus.environment) as exporter:
        return exporter.scrape_when(
            lambda scrape: (scrape.get("gpu_observed_seconds_total", gpu=0, signal="sm") or 0) > 2
        )


def test_every_value_comes_in_base_units(scrape):
    expected = {
        "gpu_up": 1,
        "gpu_utilization_ratio": 0.9,
        "gpu_memory_activity_ratio": 0.4,
        "gpu_memory_saturation_ratio": 0.5,
        "gpu_memory_used_bytes": 39_520 * MIB,
        "gpu_memory_reserved_bytes": 480 * MIB,
        "gpu_power_watts": 612.5,
        "gpu_power_limit_watts": 700,
        "gpu_energy_joules_total": 5000,
        "gpu_processes": 1,
        "gpu_ecc_uncorrected_errors": 0,
        "gpu_sm_activity_ratio": 0.85,
        "gpu_tensor_activity_ratio": 0.6,
        "gpu_dram_activity_ratio": 0.3,
    }
    assert {name: scrape.get(name, gpu=0, uuid="GPU-made-up-0") for name in expected} == approx(expected)
    assert scrape.by("gpu_temperature_celsius", "sensor", gpu=0) == {"core": 61, "memory": 70}
    assert scrape.by("gpu_clock_hertz", "clock", gpu=0) == {"sm": 1647e6, "memory": 2619e6}
    assert scrape.by("gpu_ecc_errors_total", "kind", gpu=0) == {"corrected": 7, "uncorrected": 0}
    assert scrape.by("gpu_throttled_seconds_total", "reason", gpu=0) == approx(
        {"sw_power_cap": 12.5, "sync_boost": 0, "sw_thermal": 1, "hw_thermal": 2, "hw_power_brake": 3}
    )
    assert [reason for reason, on in scrape.by("gpu_throttled", "reason", gpu=0).items() if on] == ["sw_power_cap"]
    assert scrape.get("gpu_info", gpu=0, model=H100["name"], driver_version="580.105.08", pci_bus_id="0000:1b:00.0")


def test_the_estimate_is_relative_to_the_highest_clock_and_the_ceiling_to_the_rated_one(scrape):
    assert scrape.by("gpu_mfu_ratio", "method", gpu=0) == {"tensor_activity": approx(0.6 * 1647 / 1980)}
    assert scrape.get("gpu_mfu_ceiling_ratio", gpu=0) == approx(0.9 * 1647 / 1830)
    assert scrape.get("gpu_mfu_ceiling_ratio", gpu=GPU["configured"]) == approx(0.45)


@pytest.mark.parametrize("case", ["a100", "gpm reads zero", "gpm denied"])
def test_without_working_counters_there_is_only_the_ceiling(scrape, case):
    assert scrape.get("gpu_mfu_ratio", gpu=GPU[case]) is None
    assert scrape.get("gpu_tensor_activity_ratio", gpu=GPU[case]) is None
    assert scrape.get("gpu_mfu_ceiling_ratio", gpu=GPU[case]) > 0.8


def test_unsupported_is_not_zero(scrape):
    assert scrape.get("gpu_up", gpu=GPU["mig"]) == 1
    for name in ("gpu_utilization_ratio", "gpu_busy_seconds_total", "gpu_mfu_ceiling_ratio"):
        assert scrape.get(name, gpu=GPU["mig"]) is None
    assert scrape.get("gpu_memory_saturation_ratio", gpu=GPU["unified memory"]) is None
    assert scrape.by("gpu_temperature_celsius", "sensor", gpu=GPU["odd name"]) == {"core": 61}


def test_impossible_values_are_dropped_and_counted(scrape):
    assert scrape.get("gpu_utilization_ratio", gpu=GPU["garbage"]) == approx(0.9)
    for name in ("gpu_energy_joules_total", "gpu_power_watts", "gpu_ecc_uncorrected_errors", "gpu_dram_activity_ratio"):
        assert scrape.get(name, gpu=GPU["garbage"]) is None
    assert scrape.get("source_dropped_values_total", source="nvml") >= 5


def test_an_idle_gpu_whose_ring_runs_dry_reads_zero(scrape):
    assert scrape.get("gpu_utilization_ratio", gpu=GPU["idle"]) == 0
    assert scrape.get("gpu_mfu_ratio", gpu=GPU["idle"]) == 0
    assert not any(scrape.by("gpu_throttled", "reason", gpu=GPU["idle"]).values())


def test_a_gpu_that_needs_a_reset_still_tells_of_its_memory_errors(scrape):
    assert scrape.get("gpu_ecc_uncorrected_errors", gpu=GPU["needs a reset"]) == 2


def test_the_drivers_text_stays_text(scrape):
    assert list(scrape.by("gpu_info", "model", gpu=GPU["odd name"])) == ['A"\\\\xff\\x1b[31m']


def test_processes_and_roles(scrape):
    assert scrape.get("gpu_processes", gpu=GPU["odd name"]) == 0
    assert scrape.get("gpu_processes", gpu=GPU["configured"]) == 3
    assert len(scrape.select("gpu_role_info")) == len(CASES)
    assert list(scrape.by("gpu_role_info", "gpu", workload_role="inference")) == ["1", "2"]


@pytest.mark.parametrize("dry_when_idle", [0, 1])
def test_no_burst_falls_between_readings(make_gpus, serve, dry_when_idle):
    """A third of a second in every second: polling once a second would see always 100% or always 0%."""
    bursts = {"utilization": 100, "burst_every": 1, "burst_length": 1 / 3, "dry_when_idle": dry_when_idle}
    exporter = serve(gpus=make_gpus(A100 | bursts))
    scrape = exporter.scrape_when(lambda scrape: scrape.get("gpu_observed_seconds_total", signal="busy") > 7)
    assert scrape.get("gpu_utilization_ratio") == approx(1 / 3, abs=0.08)


def test_an_old_driver_is_read_through_the_old_symbols(nvml_library, tmp_path, serve):
    library = nvml_double.build(tmp_path, old_driver=True)
    exporter = serve(
        gpus=NvmlDouble(library, tmp_path / "state", A100 | {"field_75": 4_000_000_000}, driver="470.82.01")
    )
    scrape = exporter.scrape_when(lambda scrape: scrape.get("gpu_utilization_ratio"))
    assert scrape.get("gpu_memory_used_bytes") == 40_000 * MIB
    assert scrape.get("gpu_memory_reserved_bytes") is None
    assert scrape.get("gpu_memory_saturation_ratio") == 0.5
    assert scrape.get("gpu_processes") == 1
    assert scrape.get("gpu_temperature_celsius", sensor="core") == 61
    assert scrape.get("gpu_throttled", reason="sw_power_cap") == 1
    assert scrape.get("gpu_throttled_seconds_total", reason="thermal") == 4
    assert scrape.get("source_errors_total", source="nvml") == 0


@pytest.mark.parametrize(
    ("driver", "field"), [("570.148.08", None), ("575.51.03", 252), ("580.65.06", 252), ("580.82.07", 270), ("", None)]
)
def test_thermal_field_follows_the_driver_version(driver, field):
    assert time_fields(driver).get("hw_thermal") == field


def test_every_symbol_that_is_used_is_in_real_drivers_and_the_stand_in_has_no_other():
    source = "".join(file.read_text() for file in (ROOT / "exporter/gpuwhy/sources/nvml").glob("*.py"))
    wrappers = set(re.findall(r"pynvml\.(nvml[A-Z]\w+)", source))
    used = set(re.findall(r'"(nvml[A-Z]\w+)"', source)).union(*map(symbols_behind, wrappers))
    stand_in = (ROOT / "tests/nvml_double/nvml_double.c").read_text()
    offered = set(re.findall(r"^nvmlReturn_t (nvml\w+)", stand_in, re.MULTILINE))
    listings = [set(re.findall(r"nvml\w+", file.read_text())) for file in outside_data("captures/gpu").rglob("*.txt")]
    listings = [symbols for symbols in listings if len(symbols) > 100]
    assert len(listings) == 3
    assert {"nvmlInitWithFlags", "nvmlEventSetWait_v2", "nvmlDeviceGetMemoryInfo_v2"} <= used
    for symbols in listings:
        assert (used | offered) - symbols == set()


def symbols_behind(wrapper):
    """The library's symbols that one of pynvml's functions may look up."""
    source = Path(pynvml.__file__).read_text()
    body = re.search(rf"^def {wrapper}\(.*?\n(.*?)^\S", source, re.MULTILINE | re.DOTALL)
    if body is None:  # a constant
        return set()
    called = set(re.findall(r"\b(nvml[A-Z]\w+)\(", body[1])) - {wrapper}
    return set(re.findall(r'_nvmlGetFunctionPointer\("(\w+)"', body[1])).union(*map(symbols_behind, called))
