"""The shipped Alertmanager files under the real program."""

import subprocess

import pytest
import yaml

from tests.support.alertmanager import SHIPPED, Alertmanager
from tests.support.processes import eventually
from tests.support.tools import tool

# Name, node, GPU, other labels, and whether another silences it.
INHIBITIONS = [
    ("GpuBottleneckSevere", "a", "0", {"subsystem": "storage", "cause": "storage_read", "workload": "w"}, False),
    ("GpuBottleneck", "a", "0", {"subsystem": "storage", "cause": "storage_read", "workload": "w"}, True),
    ("GpuJobStraggler", "a", "0", {"subsystem": "storage", "cause": "storage_read", "workload": "w"}, True),
    ("GpuBottleneck", "a", "2", {"subsystem": "software", "cause": "straggler", "workload": "w"}, True),
    ("GpuBottleneck", "a", "3", {"subsystem": "software", "cause": "straggler", "workload": "other"}, False),
    ("GpuUnderutilized", "a", "0", {}, True),
    ("GpuHostIowaitHigh", "a", "", {"subsystem": "storage"}, True),
    ("GpuHostStorageFilling", "a", "", {"subsystem": "storage"}, False),
    ("GpuMemoryErrors", "a", "0", {}, False),
    ("GpuThermalSlowdown", "a", "0", {}, False),
    ("GpuUnderutilized", "a", "1", {}, False),
    ("GpuMfuLow", "a", "1", {}, True),
    ("GpuHostSwapping", "a", "", {"subsystem": "memory"}, False),
    ("GpuHostSwapUsed", "a", "", {"subsystem": "memory"}, True),
    ("GpuMemoryRunningOut", "b", "0", {}, False),
    ("GpuMemorySaturated", "b", "0", {}, True),
    ("GpuMemoryHigh", "b", "0", {}, True),
    ("GpuHostIowaitHigh", "b", "", {"subsystem": "storage"}, False),
    ("GpuJobHung", "b", "1", {"cause": "hang"}, False),
    ("GpuBottleneckSevere", "b", "1", {"cause": "hang"}, True),
    ("GpuBottleneck", "b", "2", {"cause": "thermal"}, False),
    ("GpuThermalSlowdown", "b", "2", {}, True),
    ("GpuXidError", "c", "0", {"severity": "critical"}, False),
    ("GpuLost", "c", "0", {"severity": "critical"}, True),
    ("GpuNvlinkLost", "c", "1", {}, True),
    ("GpuNeedsService", "c", "1", {}, False),
    ("GpuExporterSourceStale", "c", "", {"source": "nvml"}, True),
]


def test_the_inhibitions(cleanup, tmp_path):
    alertmanager = cleanup.enter_context(Alertmanager(tmp_path))
    for name, node, gpu, labels, _ in INHIBITIONS:
        alertmanager.add(name, instance=node, gpu=gpu, **labels)

    def are_as_listed():
        assert {
            tuple(each["labels"].get(name, "") for name in ("alertname", "instance", "gpu")): bool(
                each["status"]["inhibitedBy"]
            )
            for each in alertmanager.alerts()
        } == {case[:3]: case[4] for case in INHIBITIONS}
        return True

    eventually(are_as_listed, timeout=20)


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "page"), ("warning", "ticket"), ("info", "nobody")])
@pytest.mark.parametrize("labels", [(), ("alertname=GpuJobHung", "workload=w"), ("alertname=GpuHostMountStuck",)])
def test_the_routes(severity, receiver, labels):
    flags = (f"--config.file={SHIPPED}/alertmanager.yml", f"--verify.receivers={receiver}")
    subprocess.run([tool("amtool"), "config", "routes", "test", *flags, f"severity={severity}", *labels], check=True)


def test_the_example_receivers_get_one_readable_message_for_a_job(cleanup, tmp_path):
    def receivers(url):
        page, ticket, _ = examples = yaml.safe_load((SHIPPED / "receivers.example.yml").read_text())["receivers"]
        page["pagerduty_configs"][0]["url"] = f"{url}/pagerduty"
        ticket["slack_configs"][0]["api_url"] = f"{url}/slack"
        ticket["webhook_configs"][0]["url"] = f"{url}/"
        return examples

    alertmanager = cleanup.enter_context(Alertmanager(tmp_path, receivers=receivers))
    received = alertmanager.webhook.received
    for number in range(9):
        annotations = {"description": f"Slow on n{number}.", "action": "Mend it.", "runbook_url": "https://r.example"}
        labels = {"instance": f"n{number}", "workload": "user:<!channel>", "cause": "swap"}
        alertmanager.add("GpuBottleneck", annotations, severity="warning", **labels)
    alertmanager.add("GpuLost", {"description": "Gone.", "action": "Drain."}, severity="critical", instance="x")

    lines = [*(f"Slow on n{number}." for number in range(8)), "That is 8 of 9.", "Do: Mend it."]
    text = "\n".join((*lines, "Runbook: https://r.example\n"))
    eventually(lambda: received("/slack")[-1]["attachments"][0]["text"] == text)
    assert received("/slack")[-1]["attachments"][0]["title"] == "GpuBottleneck (swap) in user:_!channel_"
    assert len({each["groupKey"] for each in eventually(received)}) == 1
    page = eventually(lambda: received("/pagerduty"))[0]["payload"]
    assert (page["summary"], page["severity"]) == ("GpuLost on x", "critical")
    assert page["custom_details"]["firing"] == "Gone.\nDo: Drain.\n"
