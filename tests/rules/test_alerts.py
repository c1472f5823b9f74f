"""The shipped rules under the real promtool."""

import re
import subprocess

import pytest
import yaml

from gpuwhy.config import Config
from gpuwhy.generate.alerts.catalogue import alert_names
from gpuwhy.generate.alerts.files import rule_files
from tests.rules.cases import CASES, INFERENCE, VRAM, Case
from tests.support.tools import ROOT, tool

SHIPPED = sorted((ROOT / "alerts").glob("*.rules.yml"))


def inputs(values, instance="node1", job="gpuwhy"):
    return [
        {
            "series": "gpuwhy_" + name.replace("{", f'{{job="{job}",instance="{instance}",', 1),
            "values": value if isinstance(value, str) else f"{value}+0x120",
        }
        for name, value in values.items()
        if value is not None
    ]


def scenario(case, name, series, minute, fires):
    labels = {"instance": "node1"} | ({"severity": case.severity, "job": "gpuwhy"} | case.labels if fires else {})
    matchers = "".join(f',{label}="{value}"' for label, value in labels.items())
    query = f'count(ALERTS{{alertname="{case.alert}",alertstate="firing"{matchers}}}) or vector(0)'
    check = {"expr": query, "eval_time": f"{minute}m", "exp_samples": [{"labels": "{}", "value": int(fires)}]}
    return {"name": name, "interval": "1m", "input_series": series, "promql_expr_test": [check]}


def scenarios(case):
    late = case.fires_by_minute
    yield scenario(case, "just inside", inputs(case.fires), late, fires=True)
    yield scenario(case, "not held yet", inputs(case.fires), case.quiet_until_minute, fires=False)
    yield scenario(case, "another job", inputs(case.fires, job="other"), late, fires=False)
    for change in case.quiet:
        yield scenario(case, f"with {change}", inputs(case.fires | change), late, fires=False)
    for name, value in case.fires.items():
        if name in case.may_be_missing:
            continue
        rest = inputs(case.fires | {name: None})
        yield scenario(case, f"without {name}", rest, late, fires=False)
        yield scenario(case, f"{name} on another node", rest + inputs({name: value}, "node2"), late, fires=False)
        if not isinstance(value, str):
            gone = inputs(case.fires | {name: f"{value}+0x{late} stale"})
            yield scenario(case, f"{name} stops", gone, late + 2, fires=False)


def run_promtool(folder, rule_paths, tests):
    document = {"rule_files": [str(path) for path in rule_paths], "evaluation_interval": "1m", "tests": tests}
    (folder / "test.yml").write_text(yaml.safe_dump(document))
    result = subprocess.run([tool("promtool"), "test", "rules", folder / "test.yml"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.alert)
def test_rule(case, tmp_path):
    run_promtool(tmp_path, SHIPPED, list(scenarios(case)))


def test_every_alert_has_a_case_and_a_place_in_the_manual():
    assert sorted({case.alert for case in CASES}) == alert_names()
    documented = re.findall(r"^\| `(Gpu\w+)`", (ROOT / "docs/alerts.md").read_text(), re.MULTILINE)
    assert sorted(documented) == alert_names()


def test_the_rules_pass_promtools_lint():
    subprocess.run([tool("promtool"), "check", "rules", "--lint=all", "--lint-fatal", *SHIPPED], check=True)


def test_the_config_changes_thresholds_severities_and_exemptions(tmp_path):
    config = Config(
        thresholds={"vram_saturated": "70%"},
        alerts={
            "vram_alert_on_inference": True,
            "severity": {"GpuMemorySaturated": "critical", "GpuMemoryHigh": "off"},
        },
    )
    for name, text in rule_files(config).items():
        (tmp_path / name).write_text(text)
    case = Case("GpuMemorySaturated", "critical", {VRAM: 0.71, INFERENCE: 1}, [{VRAM: 0.69}], (INFERENCE,))
    switched_off = scenario(Case("GpuMemoryHigh", "info", {}, []), "off", inputs({VRAM: 0.9}), 16, fires=False)
    run_promtool(tmp_path, tmp_path.glob("*.rules.yml"), [*scenarios(case), switched_off])
