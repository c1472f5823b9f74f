"""The shipped Alertmanager files under the real program."""

import inspect
import re
import subprocess

import pytest
import yaml

from gpuwhy.diagnosis import origin
from gpuwhy.generate.alerts.catalogue import alert_names
from tests.support import chart
from tests.support.alertmanager import SHIPPED, Alertmanager, generated, webhooks
from tests.support.processes import eventually
from tests.support.tools import ROOT, tool

# Name, node, GPU, other labels, and whether another silences it.
INHIBITIONS = [
    ("GpuJobLosingTime", "a", "", {"workload": "user:ann"}, False),
    ("GpuHostIowaitHigh", "a", "", {"subsystem": "storage"}, False),
    ("GpuMemoryErrors", "a", "0", {}, False),
    ("GpuThermalSlowdown", "a", "0", {}, False),
    ("GpuUnderutilized", "a", "1", {}, False),
    ("GpuMfuLow", "a", "1", {}, True),
    ("GpuHostSwapping", "a", "", {"subsystem": "memory"}, False),
    ("GpuHostSwapUsed", "a", "", {"subsystem": "memory"}, True),
    ("GpuMemoryRunningOut", "b", "0", {}, False),
    ("GpuMemorySaturated", "b", "0", {}, True),
    ("GpuMemoryHigh", "b", "0", {}, True),
    ("GpuUnderutilized", "b", "2", {}, False),
    ("GpuXidError", "c", "0", {"severity": "critical"}, False),
    ("GpuXidError", "d", "0", {"severity": "critical"}, False),
    ("GpuDegraded", "e", "0", {"severity": "warning"}, False),
    ("GpuHardwareSlowSevere", "f", "", {"severity": "critical"}, False),
    ("GpuPcieDegraded", "f", "0", {"severity": "warning"}, True),
    ("GpuPowerSlowdown", "f", "0", {}, True),
    ("GpuHardwareSlow", "g", "", {"severity": "warning"}, False),
    ("GpuThermalSlowdown", "g", "0", {}, True),
    ("GpuJobStraggler", "g", "0", {"cause": "thermal"}, True),
    ("GpuJobStraggler", "g", "1", {"cause": "cpu_loader"}, False),
    ("GpuSharedResourceSlow", "j", "", {"resource": "the RAM"}, False),
    ("GpuHostSwapping", "j", "", {}, True),
    ("GpuSharedResourceSlow", "k", "", {"resource": "nvme0n1"}, False),
    ("GpuHostSwapping", "k", "", {}, False),
    ("GpuSharedResourceSlow", "", "", {"resource": "the RDMA fabric"}, False),
    ("GpuHostRdmaLoss", "k", "", {}, True),
    ("GpuHostPacketLoss", "k", "", {}, False),
    ("GpuSharedResourceSlowSevere", "", "", {"resource": "/data"}, False),
    ("GpuHostMountStuck", "h", "", {"resource": "/data"}, True),
    ("GpuHostMountStuck", "i", "", {"resource": "/home"}, False),
    ("GpuLost", "c", "0", {"severity": "critical"}, True),
    ("GpuNvlinkLost", "c", "1", {}, True),
    ("GpuNeedsService", "c", "1", {}, False),
    ("GpuExporterSourceStale", "c", "", {"source": "nvml"}, True),
]


CONFIGS = {
    "plain": lambda url: generated() | {"receivers": webhooks(url)},
    "kube-prometheus-stack": lambda url: chart.merged(chart.rendered(chart.with_webhooks(url))),
}


@pytest.mark.parametrize("configure", CONFIGS.values(), ids=CONFIGS)
def test_the_inhibitions(cleanup, tmp_path, configure):
    alertmanager = cleanup.enter_context(Alertmanager(tmp_path, configure))
    for name, node, gpu, labels, _ in INHIBITIONS:
        alertmanager.add(name, job="gpuwhy", namespace="gpus", instance=node, gpu=gpu, **labels)

    def are_as_listed():
        assert {
            tuple(each["labels"].get(name, "") for name in ("alertname", "instance", "gpu")): bool(
                each["status"]["inhibitedBy"]
            )
            for each in alertmanager.alerts()
        } == {case[:3]: case[4] for case in INHIBITIONS}
        return True

    eventually(are_as_listed, timeout=20)


def test_the_routing_names_only_alerts_and_resources_that_exist():
    text = yaml.safe_dump(generated(), width=10_000)
    patterns = re.findall(r'alertname=~"(.+?)"', text)
    # Each alternative counts by itself, unless it is within brackets.
    names = {name for each in patterns for name in re.split(r"\|(?![^(]*\))", each)}
    assert "GpuJobHung" in names
    assert [name for name in names if not any(re.fullmatch(name, each) for each in alert_names())] == []
    resources = re.findall(r'resource=(".+?")', text)
    assert [each in inspect.getsource(origin) for each in resources] == [True] * 3


ROUTES = {
    "page": ("GpuJobHung critical workload=w", "GpuSharedResourceSlowSevere critical", "GpuXidError critical"),
    "ticket": ("GpuJobLosingTime warning audience=owner", "GpuHostMountStuck warning", "GpuDegraded warning"),
    "digest": ("GpuDailyDigest warning",),
    "nobody": ("GpuMfuLow warning", "GpuJobStraggler warning", "GpuXidError warning", "GpuOverloaded info"),
}


def assert_routed(config, folder, alert, receivers):
    name, severity, *labels = alert.split()
    (folder / "routes.yml").write_text(yaml.safe_dump(config))
    flags = (f"--config.file={folder}/routes.yml", f"--verify.receivers={receivers}")
    labels += [f"alertname={name}", f"severity={severity}", "job=gpuwhy", "namespace=gpus"]
    subprocess.run([tool("amtool"), "config", "routes", "test", *flags, *labels], check=True)


@pytest.mark.parametrize("configure", CONFIGS.values(), ids=CONFIGS)
def test_the_routes(tmp_path, configure):
    config = configure("http://127.0.0.1")
    for receiver, alerts in ROUTES.items():
        for alert in alerts:
            assert_routed(config, tmp_path, alert, receiver)


def test_a_threshold_alert_that_is_given_a_severity_is_sent_by_it(tmp_path):
    assert_routed(generated(severity={"GpuMfuLow": "warning"}), tmp_path, "GpuMfuLow warning", "ticket")


def test_the_manuals_route_sends_a_jobs_own_problem_to_its_owner(tmp_path):
    (example,) = re.findall(r"```yaml\n(- matchers.*?)```", (ROOT / "docs/alerts.md").read_text(), re.S)
    config = generated()
    config["route"]["routes"][:0] = yaml.safe_load(example)
    config["receivers"].append({"name": "owner"})
    assert_routed(config, tmp_path, "GpuJobLosingTime warning audience=owner user=ann", "owner")
    assert_routed(config, tmp_path, "GpuJobHung critical workload=w user=ann", "page")


def test_the_example_receivers_get_one_readable_message_for_a_job(cleanup, tmp_path):
    def receivers(url):
        page, ticket, digest, _ = examples = yaml.safe_load((SHIPPED / "receivers.example.yml").read_text())[
            "receivers"
        ]
        page["pagerduty_configs"][0]["url"] = f"{url}/pagerduty"
        ticket["slack_configs"][0]["api_url"] = digest["slack_configs"][0]["api_url"] = f"{url}/slack"
        ticket["webhook_configs"][0]["url"] = f"{url}/"
        return generated(severity={"GpuJobStraggler": "warning"}) | {"receivers": examples}

    alertmanager = cleanup.enter_context(Alertmanager(tmp_path, receivers))
    received = alertmanager.webhook.received
    for number in range(9):
        annotations = {"description": f"Slow on n{number}.", "action": "Mend it.", "runbook_url": "https://r.example"}
        annotations |= {"jobs": "It has lost much.", "report_url": "https://n.example"}
        labels = {"instance": f"n{number}", "workload": "user:<!channel>", "cause": "swap"}
        alertmanager.add("GpuJobStraggler", annotations, severity="warning", **labels)
    alertmanager.add("GpuLost", {"description": "Gone.", "action": "Drain."}, severity="critical", instance="x")

    lines = [*(f"Slow on n{number}." for number in range(8)), "That is 8 of 9.", "It has lost much.", "Do: Mend it."]
    text = "\n".join((*lines, "Report: https://n.example", "Runbook: https://r.example\n"))
    eventually(lambda: received("/slack")[-1]["attachments"][0]["text"] == text)
    assert received("/slack")[-1]["attachments"][0]["title"] == "GpuJobStraggler (swap) in user:_!channel_"
    assert len({each["groupKey"] for each in eventually(received)}) == 1
    page = eventually(lambda: received("/pagerduty"))[0]["payload"]
    assert (page["summary"], page["severity"]) == ("GpuLost on x", "critical")
    assert page["custom_details"]["firing"] == "Gone.\nDo: Drain.\n"


def test_the_charts_receivers_bring_the_same_message_along(cleanup, tmp_path):
    def configure(url):
        values = chart.with_webhooks(url)
        values["alertmanager"]["receivers"]["page"] = {"pagerdutyConfigs": [{"url": f"{url}/pagerduty"}]}
        config = chart.merged(chart.rendered(values))
        # The operator takes the key from a secret, and makes a map of the details.
        (pagerduty,) = next(each for each in config["receivers"] if each["name"] == "page")["pagerduty_configs"]
        pagerduty |= {"routing_key": "k", "details": {each["key"]: each["value"] for each in pagerduty["details"]}}
        config["route"]["routes"][0]["routes"].insert(0, {"receiver": "page", "group_wait": "0s"})
        return config

    alertmanager = cleanup.enter_context(Alertmanager(tmp_path, configure))
    annotations = {"description": "Gone.", "action": "Drain."}
    alertmanager.add("GpuLost", annotations, severity="critical", instance="x", job="gpuwhy", namespace="gpus")
    page = eventually(lambda: alertmanager.webhook.received("/pagerduty"))[0]["payload"]
    assert (page["summary"], page["custom_details"]["firing"]) == ("GpuLost on x", "Gone.\nDo: Drain.\n")
