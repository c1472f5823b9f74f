"""Loads a made-up fleet into real Prometheus and VictoriaMetrics, then times the rules, the panels and `job`."""

import argparse
import contextlib
import http.client
import json
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlencode

from gpuwhy.history.documents import as_json
from gpuwhy.model.answer import Answer
from gpuwhy.settings.config import Config
from tests import nvml_double
from tests.bench import made_up_fleet
from tests.history.accounts import made_up_account
from tests.history.servers import Server
from tests.support import dgx
from tests.support.alertmanager import Webhook
from tests.support.boards import boards, filled, panels
from tests.support.host_tree import HostTree
from tests.support.kernel import leave_the_machines_network
from tests.support.processes import GPUWHY, Exporter, Process, eventually, fetch, free_port
from tests.support.prometheus import Prometheus
from tests.support.tools import ROOT, find, tool

HOURS = 6
GROUP_LIMIT, PANEL_LIMIT, JOB_LIMIT = 3, 2, 10
# Samples are written this far ahead, so that the rules find fresh ones while they are timed.
AHEAD = 260


def one_nodes_samples(folder):
    tree = HostTree(folder / "host")
    dgx.add_dgx(tree)
    gpus = nvml_double.NvmlDouble(nvml_double.build(folder), folder / "state", *dgx.GPUS)
    with Exporter(folder / "exporter.log", *tree.flags, environment=gpus.environment) as exporter:
        return dgx.whole_scrape(tree, exporter).samples


def rules_in(folder):
    """The shipped rules, with every group running each minute, so that the seldom one is timed too."""
    for path in (ROOT / "alerts").glob("*.rules.yml"):
        (folder / path.name).write_text(re.sub(r"(?m)^  interval: .*", "  interval: 1m", path.read_text()))
    return f"{folder}/*.rules.yml"


def prometheus(stack, folder):
    """The store's process, its address, and a function that starts the rules and says where they run."""
    config = folder / "prometheus.yml"
    config.write_text("{}")
    server = stack.enter_context(Prometheus(config, "--web.enable-remote-write-receiver"))
    eventually(lambda: fetch(f"http://{server.address}/-/ready")[0] == 200)

    def start_rules():
        config.write_text(json.dumps({"rule_files": [rules_in(folder)]}))
        server.popen.send_signal(signal.SIGHUP)
        return server.address

    return server, server.address, start_rules


def victoriametrics(stack, folder):
    address, ruler = (f"127.0.0.1:{free_port()}" for _ in range(2))
    flags = (f"-httpListenAddr={address}", f"-storageDataPath={folder}/vm", "-search.disableCache")
    server = stack.enter_context(Process((tool("victoria-metrics"), *flags), folder / "vm.log"))
    eventually(lambda: fetch(f"http://{address}/health")[0] == 200)

    def start_rules():
        fetch(f"http://{address}/internal/force_flush")
        urls = (f"-datasource.url=http://{address}", f"-remoteWrite.url=http://{address}")
        command = (
            tool("vmalert"),
            f"-httpListenAddr={ruler}",
            f"-rule={rules_in(folder)}",
            f"-notifier.url={Webhook().url}",
        )
        stack.enter_context(Process((*command, *urls), folder / "vmalert.log"))
        return ruler

    return server, address, start_rules


def load(address, samples, nodes):
    def write(some, start, end, with_records=True):
        connection = http.client.HTTPConnection(address, timeout=300)
        for body in made_up_fleet.requests(some, nodes, start, end, with_records, began):
            connection.request("POST", "/api/v1/write", body, {"Content-Encoding": "snappy"})
            answer = connection.getresponse()
            assert (answer.status, answer.read()) == (204, b"")
        connection.close()
        print(f"  written until {end - time.time():+.0f} s from now", file=sys.stderr)

    began = int(time.time()) // 60 * 60
    at = began - 600
    # In order of time, which Prometheus insists on.
    for start in range(at - HOURS * 3600, at, 1800):
        write([sample for sample in samples if sample.name in made_up_fleet.LONG_RANGE], start, start + 1800)
    recorded = at
    while at < time.time() + AHEAD:
        write(samples, at, at + 240, with_records=False)
        at += 240
    # These come last, so that they reach up to the rules' first results however long the rest took.
    write([], recorded, int(time.time()))


def time_rules(address):
    """Each group's evaluations in three and a half intervals, since vmalert needs three to open an incident."""
    times, end = defaultdict(list), time.monotonic() + 3.5 * Config().alerts.interval
    while time.monotonic() < end:
        time.sleep(10)
        for group in json.loads(fetch(f"http://{address}/api/v1/rules")[2])["data"]["groups"]:
            assert not (errors := [rule["lastError"][-600:] for rule in group["rules"] if rule.get("lastError")]), (
                errors
            )
            # vmalert gives each rule the time since its group began.
            seconds = group.get("evaluationTime") or max(rule["evaluationTime"] for rule in group["rules"])
            times[group["name"]] += [seconds] if seconds else []
    assert all(times.values()), "a group never ran"
    alerts = json.loads(fetch(f"http://{address}/api/v1/alerts")[2])["data"]["alerts"]
    firing = Counter(each["labels"]["alertname"] for each in alerts if each["state"] == "firing")
    print(f"  firing: {dict(firing)}", file=sys.stderr)
    assert firing["GpuJobLosingTime"], "the costly part, which is writing the incidents' texts, never ran"
    assert not [each for each in alerts if each["labels"].get("workload_namespace")], "no made-up job is a pod"
    return times


def time_panels(address):
    """Three runs of each, with a panel's queries one after another."""

    def run(panel):
        began, now = time.monotonic(), time.time()
        for target in panel["targets"]:
            span = {"time": now} if target["instant"] else {"start": now - HOURS * 3600, "end": now, "step": 60}
            query = urlencode({"query": filled(target["expr"], __range=f"{HOURS}h"), **span})
            answer = json.loads(
                fetch(f"http://{address}/api/v1/query{'' if target['instant'] else '_range'}?{query}")[2]
            )
            assert answer["data"]["result"], panel["title"]
        return time.monotonic() - began

    fleet = panels(boards(Config())["fleet"])
    return {f"{panel['title']} ({panel['type']})": [run(panel) for _ in range(3)] for panel in fleet}


def time_the_large_job(address):
    """Three runs. The nodes that it asks all give the same made-up account."""
    account = replace(made_up_account(made_up_fleet.LARGE_JOB, user="user-large", ended=time.time()), ended=None)
    account.devices = [replace(account.devices[0], gpu=gpu, uuid=f"GPU-made-up-{gpu}") for gpu in range(8)]
    body, times = json.dumps(as_json(Answer(jobs=[account]))).encode(), []
    # The benchmark's network namespace has nothing but loopback.
    with Server(lambda _: (200, body), address=("", 80)):
        for _ in range(3):
            began = time.monotonic()
            text = subprocess.check_output(
                [*GPUWHY, "job", made_up_fleet.LARGE_JOB, f"--prometheus={address}"], text=True
            )
            times.append(time.monotonic() - began)
            assert f"All wait for rank {made_up_fleet.SLOW_RANK}," in text, text
    print(text.splitlines()[3], file=sys.stderr)
    return {"gpuwhy job": times}


def measure(store, folder, samples, nodes):
    with contextlib.ExitStack() as stack:
        server, address, start_rules = store(stack, folder)
        load(address, samples, nodes)
        timings = (
            (time_rules(start_rules()), GROUP_LIMIT),
            (time_panels(address), PANEL_LIMIT),
            (time_the_large_job(address), JOB_LIMIT),
        )
        peak = int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.popen.pid}/status").read_text())[1])
    print(f"{store.__name__}: {nodes} made-up nodes, {nodes * len(samples):,} series, {peak / 2**20:.1f} GiB at most")
    for seconds, limit in timings:
        for name, each in seconds.items():
            miss = "" if max(each) < limit else f"  MISSES {limit:g} s"
            print(f"  {name:50}{min(each):6.2f} to {max(each):5.2f} s{miss}", flush=True)
    return all(max(each) < limit for seconds, limit in timings for each in seconds.values())


def main():
    stores = {store.__name__: store for store in (prometheus, victoriametrics)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--store", choices=stores, action="append")
    arguments = parser.parse_args()
    if "victoriametrics" in (arguments.store or stores) and not (find("victoria-metrics") and find("vmalert")):
        sys.exit("install victoria-metrics, which is also Debian's name, or give --store=prometheus")
    leave_the_machines_network()
    random.seed(0)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
        samples = one_nodes_samples(Path(folder))
        passed = [measure(stores[name], Path(folder), samples, arguments.nodes) for name in arguments.store or stores]
    return all(passed)


if __name__ == "__main__":
    sys.exit(not main())
