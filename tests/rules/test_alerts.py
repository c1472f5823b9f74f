"""The shipped rules under the real promtool."""

import re
import subprocess

import pytest

from gpuwhy.generate.alerts.catalogue import alert_names, all_rules
from gpuwhy.generate.alerts.digest import DIGEST
from gpuwhy.generate.alerts.files import rule_files
from gpuwhy.settings.config import Config, Severity
from tests.rules.cases import ACROSS_NODES, CASES, INFERENCE, UP, VRAM, Case, finding, losing
from tests.rules.promtool import SHIPPED, inputs, run_promtool
from tests.support.tools import ROOT, tool

RECEIVERS = {Severity.CRITICAL: "Page", Severity.WARNING: "Ticket"}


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


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.alert)
def test_rule(case, tmp_path):
    files = {path for path in SHIPPED if f"alert: {case.alert}\n" in path.read_text()}
    files |= {path for path in SHIPPED if "findings" in path.name and re.match("GpuJob|.*Slow", case.alert)}
    run_promtool(tmp_path, files, list(scenarios(case)))


def test_every_alert_has_a_case_and_a_place_in_the_manual():
    assert sorted({case.alert for case in CASES} | set(ACROSS_NODES)) == alert_names()
    sent = {(rule.name, RECEIVERS[rule.severity]) for rule in all_rules(Config()) if rule.is_sent}
    receivers = dict.fromkeys(alert_names(), "Digest") | dict(sent) | {DIGEST: "Digest"}
    documented = re.findall(r"^## (\w+)\n\n(\w+)\.$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert sorted(documented) == sorted(receivers.items())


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


def test_every_alert_has_a_whole_runbook():
    sections = dict(re.findall(r"^## (\w+)\n(.*?)(?=^## |\Z)", (ROOT / "docs/runbooks.md").read_text(), re.M | re.S))
    assert sorted(sections) == alert_names()
    for text in sections.values():
        assert re.findall(r"\*\*(\w+)\.\*\* \S", text) == ["Meaning", "Impact", "Diagnosis", "Mitigation"]


@pytest.mark.parametrize(
    ("shares", "reason"),
    [
        (
            {"idle": 0.04, "other_work": 0.72, "tensor": 0.17},
            " It loses 72% of its peak to work outside the tensor cores.",
        ),
        ({"idle": 0.3, "other_work": 0.25, "tensor": 0.35}, " It loses 30% of its peak to idle time."),
        ({}, ""),
    ],
)
def test_a_low_mfu_comes_with_its_reason(tmp_path, shares, reason):
    case = next(each for each in CASES if each.alert == "GpuMfuLow")
    uuid = re.search(r'uuid="([^"]+)"', next(iter(case.fires)))[1]
    series = {f'gpu_peak_share_ratio{{gpu="0",uuid="{uuid}",part="{part}"}}': share for part, share in shares.items()}
    series['gpu_peak_share_ratio{gpu="1",uuid="another",part="clock"}'] = 0.99
    labels = {"job": "gpuwhy", "instance": "node1", "gpu": "0", "uuid": uuid, "severity": "warning", "subsystem": "gpu"}
    annotations = {
        "summary": "A training GPU uses little of its peak FLOPS.",
        "description": "GPU 0 of node1 has an MFU of 39.9%, below 40%."
        f" This is an estimate, or an upper bound on a GPU without tensor counters.{reason}",
        "action": "`gpuwhy diagnose` on the node shows where the GPU's peak goes, and the step that this calls for.",
    }
    alerts = [{"exp_labels": labels, "exp_annotations": annotations}]
    check = {"eval_time": f"{case.fires_by_minute}m", "alertname": case.alert, "exp_alerts": alerts}
    test = {"interval": "1m", "input_series": inputs(case.fires | series), "alert_rule_test": [check]}
    run_promtool(tmp_path, SHIPPED, [test])


def test_links_come_only_from_the_config(tmp_path):
    assert set(re.findall(r"(\w+_url):", "".join(rule_files(Config()).values()))) == {"report_url"}
    bases = {"runbook_url": "https://wiki.example/runbooks", "grafana_url": "https://grafana.example/sub/"}
    bases["exporter_url"] = "https://proxy.example/NODE/"
    for name, text in rule_files(Config(alerts=bases)).items():
        (tmp_path / name).write_text(text)
    alerts, series = [], {UP: 1}
    for workload, more, link in (
        ("user:a&b/c", {"user": "ann"}, "workload?var-job=gpuwhy&var-workload=user%3Aa%26b%2Fc"),
        ("", {}, "node?var-job=gpuwhy&var-instance=n%3A1"),
    ):
        labels = {"job": "gpuwhy", "instance": "n:1", "severity": "critical", "cause": "hang", "subsystem": "software"}
        annotations = {
            "summary": "A job holds its GPUs and makes no progress.",
            "description": f"No rank of {f'{workload} of ann' if workload else 'a job'} on n:1 has made progress.",
            "action": "`gpuwhy job ID --prometheus URL`, or `gpuwhy diagnose` on the node, shows where the ranks stand."
            " If they are stuck, restart the job from its last checkpoint.",
            "runbook_url": "https://wiki.example/runbooks#gpujobhung",
            "dashboard_url": f"https://grafana.example/sub/d/gpuwhy-{link}",
            "jobs": "",
            "report_url": "https://proxy.example/n/jobs/user%3Aa%26b%2Fc" if workload else "",
        }
        alerts.append(
            {"exp_labels": labels | more | ({"workload": workload} if workload else {}), "exp_annotations": annotations}
        )
        name = finding("hang", "software", job=workload, gpu=len(alerts))
        series[name if workload else name.replace('user="ann",', "")] = losing(1)
    check = {"eval_time": "3m", "alertname": "GpuJobHung", "exp_alerts": alerts}
    test = {"interval": "1m", "input_series": inputs(series, "n:1"), "alert_rule_test": [check]}
    run_promtool(tmp_path, tmp_path.glob("*.rules.yml"), [test])
