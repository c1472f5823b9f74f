"""A day of a made-up cluster, in 24 minutes, through the generated rules, real Prometheus and real Alertmanager.

It runs twice at once: with the plain files on Prometheus 2, and with the chart's under kube-prometheus-stack's
defaults on Prometheus 3.
"""

import argparse
import contextlib
import importlib
import json
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import yaml

from tests.day.cluster import DAY, HANG_AFTER, NODES, Cluster
from tests.day.states import NAMES, state
from tests.support.alertmanager import Alertmanager, webhooks
from tests.support.chart import CHART, LEAST, merged, of_kind, rendered, with_webhooks
from tests.support.processes import GPUWHY, fetch
from tests.support.prometheus import Prometheus
from tests.support.tools import ROOT

PROMETHEUS_3 = ROOT / ".tools/prometheus3/usr/bin/prometheus"
# The shipped times, with a second for each minute.
TIMES = {
    "symptom_hold": 15,
    "cause_hold": 10,
    "fault_hold": 1,
    "outage_hold": 5,
    "idle_hold": 60,
    "interval": 1,
    "average_over": 5,
    "digest_every": DAY,
}
LEAD_SECONDS = 8


def generate(folder, digest_at):
    alerts = {name: f"{seconds}s" for name, seconds in (TIMES | {"digest_at": digest_at % DAY}).items()}
    (folder / "gpuwhy.yml").write_text(
        json.dumps({"alerts": alerts, "thresholds": {"xid_memory": "60s", "hang_after": f"{HANG_AFTER}s"}})
    )
    chart = shutil.copytree(CHART, folder / "chart", ignore=shutil.ignore_patterns("generated"))
    command = (*GPUWHY, "generate", f"--config.file={folder}/gpuwhy.yml", f"--out={chart}/generated")
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return chart


def start(stack, folder, cluster, configure, groups, program=None):
    folder.mkdir()
    alertmanager = stack.enter_context(Alertmanager(folder, configure))
    address = f"127.0.0.1:{cluster.server_port}"
    targets = [
        {"targets": [address], "labels": {"instance": f"node{each}", "__metrics_path__": f"/{each}"}}
        for each in range(NODES)
    ]
    config = {
        "rule_files": ["rules.yml"],
        "alerting": {"alertmanagers": [{"static_configs": [{"targets": [alertmanager.address]}]}]},
        "scrape_configs": [{"job_name": "gpuwhy", "scrape_interval": "500ms", "static_configs": targets}],
    }
    (folder / "rules.yml").write_text(yaml.safe_dump({"groups": groups}))
    (folder / "prometheus.yml").write_text(json.dumps(config))
    server = Prometheus(folder / "prometheus.yml", "--query.lookback-delta=5s", program=program, resend_delay="3s")
    return stack.enter_context(server), alertmanager


def print_load(prometheus):
    """A missed evaluation counts as a minute without loss, so a machine that is too slow spoils the result."""
    metrics = fetch(f"http://{prometheus.address}/metrics")[2].decode()

    def total(name):
        return sum(map(float, re.findall(rf"^prometheus_rule_group_{name}_total{{.*}} (.*)", metrics, re.MULTILINE)))

    print(f"  Prometheus missed {total('iterations_missed'):.0f} of {total('iterations'):.0f} evaluations.")


def text_of(notification):
    """A group can still hold an alert that was resolved long ago."""
    firing = [alert for alert in notification["alerts"] if alert["status"] == "firing"]
    return "\n".join(text for alert in firing[:1] for text in alert["annotations"].values())


def judge(incidents, notifications, began, minutes):
    """Prints a line for each incident, and says whether everything was as it should be."""
    left, troubles = list(notifications), 0
    for incident in incidents:
        own = [
            each
            for each in left
            if incident.receiver
            and incident.labels.items() <= each["commonLabels"].items()
            and each["received_at"] >= began + incident.starts
        ]
        left = [each for each in left if each not in own]
        got = [(each["receiver"], each["status"]) for each in own]
        wanted = [(incident.receiver, status) for status in ("firing", "resolved")] if incident.receiver else []
        unsaid = [words for words in incident.says if own and words not in text_of(own[0])]
        is_in_time = not own or own[0]["received_at"] - began - incident.starts <= incident.within
        is_right = got == wanted and not unsaid and is_in_time
        troubles += not is_right
        times = ", ".join(
            f"{each['receiver']} {each['status']} at {each['received_at'] - began - incident.starts:.0f}"
            for each in own
        )
        remark = f"; it does not say {unsaid}" if unsaid else ""
        print(
            f"  {'ok  ' if is_right else 'MISS'} {incident.name} ({incident.lasts} min): {times or 'nothing'}{remark}"
        )
    digests = [each for each in left if each["receiver"] == "digest"]
    others = [each for each in left if each not in digests]
    for each in others:
        minute = each["received_at"] - began
        print(f"  MISS unwanted at minute {minute:.0f}: {each['receiver']} {each['status']} {each['commonLabels']}")
    print(f"  {len(incidents) - troubles} of {len(incidents)} incidents are right.", end=" ")
    print(f"In {minutes} minutes there were {len(others)} other notifications and {len(digests)} digest(s).")
    return not troubles and not others and len(digests) == 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--incidents", default="incidents", help="the module of this folder that has them")
    parser.add_argument(
        "--only", default="", help="a regular expression for their names; the day then starts with the first"
    )
    parser.add_argument("--show", action="store_true", help="print what each notification says")
    arguments = parser.parse_args()
    incidents = importlib.import_module(f"tests.day.{arguments.incidents}").INCIDENTS
    minutes = DAY
    if arguments.only:
        incidents = [each for each in incidents if re.search(arguments.only, each.name)]
        skipped = min(each.starts for each in incidents) - 35
        incidents = [replace(each, starts=each.starts - skipped) for each in incidents]
        minutes = max(each.starts + each.lasts for each in incidents) + 60
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in NAMES:
        state(name)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as name, contextlib.ExitStack() as stack:
        folder, began = Path(name), int(time.time()) + LEAD_SECONDS
        chart = generate(folder, digest_at=began + minutes - 20)
        files = sorted((chart / "generated/alerts").iterdir())
        cluster = Cluster(incidents, began, set(re.findall(r"\bgpuwhy_\w+", "".join(map(Path.read_text, files)))))
        plain = yaml.safe_load((chart / "generated/alertmanager/alertmanager.yml").read_text())
        (resource,) = of_kind(rendered(LEAST, chart), "PrometheusRule")
        stacks = {
            "plain files, Prometheus 2": start(
                stack,
                folder / "plain",
                cluster,
                lambda url: plain | {"receivers": webhooks(url)},
                [group for file in files for group in yaml.safe_load(file.read_text())["groups"]],
            ),
            "the chart, Prometheus 3": start(
                stack,
                folder / "stack",
                cluster,
                lambda url: merged(rendered(with_webhooks(url), chart)),
                resource["spec"]["groups"],
                PROMETHEUS_3,
            ),
        }
        print(*(f"{title}: http://{each[0].address}" for title, each in stacks.items()), sep="\n", flush=True)
        time.sleep(began + minutes - time.time())
        results = []
        for title, (prometheus, alertmanager) in stacks.items():
            print(f"{title} (made-up cluster):")
            complaints = re.findall(
                r".*(?:Evaluating rule failed|Expanding alert template failed|Error on ingesting).*", prometheus.log
            )
            print(*(f"  MISS {each[:600]}\n" for each in complaints[:3]), sep="", end="")
            print_load(prometheus)
            results.append(judge(incidents, alertmanager.webhook.received(), began, minutes) and not complaints)
        for each in alertmanager.webhook.received() if arguments.show else ():
            print(
                f"\n{each['receiver']} {each['commonLabels']}\n{text_of(each)}\n" if each["status"] == "firing" else "",
                end="",
            )
    return all(results)


if __name__ == "__main__":
    sys.exit(not main())
