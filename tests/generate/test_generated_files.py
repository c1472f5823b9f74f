import re

import pytest

from gpuwhy.catalogue.causes import FIXES
from gpuwhy.generate.alertmanager.files import alertmanager_files
from gpuwhy.generate.alerts.files import rule_files
from gpuwhy.generate.alerts.recording import records
from gpuwhy.generate.dashboards.files import dashboard_files
from gpuwhy.generate.reference import declared_metrics, reference_pages
from gpuwhy.model.cause import Cause
from gpuwhy.settings.config import Config
from gpuwhy.settings.thresholds import Thresholds
from tests.support.chart import CHART
from tests.support.tools import ROOT

ONLY_FOR_THE_VERDICT = {
    "idle_utilization",
    "clock_loss",
    "sm_activity",
    "dram_activity",
    "hang_after",
    "round_trip",  # the exporter publishes it for each target
    "cache_full",
    "fabric_errors_per_second",
    "fabric_pause",
}
# These only decide whether a rule applies at all, or are no level of any series.
NOT_DRAWN = {
    "xid_memory",
    "lasting_loss",
    "sharing_jobs",
    "vram_full_within",
    "gpu_waiting_utilization",
    "storage_min_operations_per_second",
    "filesystem_full_within",
    "training_traffic",
}


def texts(folder):
    return {file.name: file.read_text() for file in folder.iterdir()}


@pytest.mark.parametrize(("folder", "render"), [("alerts", rule_files), ("dashboards", dashboard_files)])
def test_committed_files_are_current(folder, render):
    assert texts(ROOT / folder) == texts(CHART / "generated" / folder) == render(Config()), "run `make generate`"


def test_alertmanagers_files_are_current():
    files = alertmanager_files(Config())
    the_charts = {"operator.yml": files.pop("operator.yml"), "gpuwhy.tmpl": files["gpuwhy.tmpl"]}
    found = texts(ROOT / "deploy/alertmanager"), texts(CHART / "generated/alertmanager")
    assert found == (files, the_charts), "run `make generate`"


def test_the_chart_and_the_package_hold_no_second_copy():
    real = [file.name for file in CHART.glob("generated/*/*") if not file.is_symlink()]
    assert real == ["operator.yml"], "run `make generate`"
    assert (ROOT / "exporter/gpuwhy/generate/runbooks.md").resolve() == ROOT.resolve() / "docs/runbooks.md"


def test_the_reference_is_current():
    for name, text in reference_pages().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make generate`"


def test_every_cause_has_a_fix():
    assert set(FIXES) == {cause for cause in Cause if cause.subsystem != "none"}
    assert [cause for cause in Cause if f"`{cause}`" not in (ROOT / "docs/causes.md").read_text()] == []


def test_every_cause_is_expected_by_a_test_of_the_diagnosis():
    tests = "".join(file.read_text() for file in (ROOT / "tests/diagnosis").glob("*.py"))
    assert [cause for cause in Cause if f'"{cause}"' not in tests] == []


@pytest.mark.parametrize("name", sorted(set(Thresholds.model_fields) - ONLY_FOR_THE_VERDICT))
def test_each_threshold_is_a_plain_number_in_the_rules_and_the_dashboard(name):
    config = Config().model_copy(update={"thresholds": Thresholds().model_copy(update={name: 0.123456})})
    assert "0.123456" in "".join(rule_files(config).values())
    assert ("0.123456" in "".join(dashboard_files(config).values())) == (name not in NOT_DRAWN)


def test_rules_dashboards_and_manual_name_only_metrics_that_exist():
    files = [
        *(ROOT / "alerts").iterdir(),
        *(ROOT / "dashboards").iterdir(),
        *(ROOT / "docs").glob("*.md"),
        ROOT / "README.md",
    ]
    text = re.sub(
        r"(duration_seconds|round_trip_seconds)_(bucket|sum|count)", r"\1", "".join(file.read_text() for file in files)
    )
    assert set(re.findall(r"\w+:gpuwhy_\w+:\w+", text)) == set().union(*records(Config()).values())
    used = set(re.findall(r"(?<![\w:])gpuwhy_[a-z_0-9]*[a-z]\b", text))
    assert used == {metric.name for metric, _ in declared_metrics()}
