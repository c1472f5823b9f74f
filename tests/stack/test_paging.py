"""Exporter, Prometheus and Alertmanager on loopback, with the shipped rules and routes. Only times are shortened."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import yaml

from gpuwhy.generate.alerts.bottleneck import FIXES
from tests.nvml_double import H100
from tests.support.processes import GPUWHY, Process, eventually, fetch, free_port
from tests.support.prometheus import Prometheus
from tests.support.tools import ROOT, tool

ALERTMANAGER_CONFIG = ROOT / "deploy/alertmanager/alertmanager.yml"
PROMETHEUS_CONFIG = ROOT / "deploy/prometheus/prometheus.yml"


class Webhook(ThreadingHTTPServer):
    def __init__(self):
        self.alerts = alerts = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                notification = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                alerts.extend(alert | {"receiver": notification["receiver"]} for alert in notification["alerts"])
                self.send_response(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def wait_for(self, name, status):
        return eventually(
            lambda: [each for each in self.alerts if (each["labels"]["alertname"], each["status"]) == (name, status)],
            timeout=120,
        )[0]


def start_alertmanager(folder, webhook, address):
    config = yaml.safe_load(ALERTMANAGER_CONFIG.read_text())
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"}
    for receiver in config["receivers"]:
        if receiver["name"] != "nobody":
            receiver["webhook_configs"] = [{"url": f"http://127.0.0.1:{webhook.server_port}/"}]
    (folder / "alertmanager.yml").write_text(yaml.safe_dump(config))
    flags = (f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alertmanager")
    listening = (f"--web.listen-address={address}", "--cluster.listen-address=")
    return Process((tool("prometheus-alertmanager", "alertmanager"), *flags, *listening), folder / "alertmanager.log")


def start_prometheus(folder, exporter_address, alertmanager_address):
    (folder / "gpuwhy.yml").write_text("alerts: {symptom_hold: 3s, cause_hold: 2s, fault_hold: 1s, average_over: 4s}")
    subprocess.run([*GPUWHY, "generate", "alerts", "--config.file=gpuwhy.yml"], cwd=folder, check=True)
    text = PROMETHEUS_CONFIG.read_text().replace("15s", "1s")
    text = text.replace("127.0.0.1:19473", exporter_address).replace("127.0.0.1:9093", alertmanager_address)
    (folder / "prometheus.yml").write_text(text)
    return Prometheus(folder / "prometheus.yml")


# A job whose main thread sleeps between steps. The library marks it as a GPU's process.
SLEEPER = "import ctypes, time; ctypes.CDLL('libnvidia-ml.so.1')\nfor _ in range(6000): time.sleep(0.1)"


def test_a_starved_gpu_notifies_and_resolves_and_a_memory_error_pages(make_gpus, serve, cleanup, tmp_path):
    gpus = make_gpus(H100 | {"utilization": 93}, H100 | {"utilization": 99})
    job = cleanup.enter_context(Process((sys.executable, "-c", SLEEPER), tmp_path / "job.log", gpus.environment))
    gpus.set(0, pids=job.popen.pid)
    exporter = serve(gpus=gpus)
    webhook = cleanup.enter_context(Webhook())
    alertmanager = f"127.0.0.1:{free_port()}"
    cleanup.enter_context(start_alertmanager(tmp_path, webhook, alertmanager))
    prometheus = cleanup.enter_context(start_prometheus(tmp_path, exporter.address, alertmanager))

    def state_of(name):
        alerts = json.loads(fetch(f"http://{alertmanager}/api/v2/alerts")[2])
        return [alert["status"]["state"] for alert in alerts if alert["labels"]["alertname"] == name]

    eventually(lambda: state_of("GpuOverloaded") == ["active"])
    gpus.set(0, utilization=37, gpm_2=35, gpm_5=25)
    alert = webhook.wait_for("GpuBottleneck", "firing")
    assert alert["receiver"] == "ticket"
    assert alert["labels"].items() >= {"job": "gpuwhy", "instance": exporter.address, "gpu": "0"}.items()
    assert alert["annotations"]["description"] == f"GPU 0 of {exporter.address} is held back by application."
    assert alert["annotations"]["action"].startswith(f"{FIXES['application']} `gpuwhy diagnose`")
    eventually(lambda: state_of("GpuUnderutilized") == state_of("GpuMfuLow") == ["suppressed"])

    gpus.set(0, utilization=93, gpm_2=85, gpm_5=60)
    webhook.wait_for("GpuBottleneck", "resolved")

    gpus.set(1, field_4=1)
    assert webhook.wait_for("GpuMemoryErrors", "firing")["receiver"] == "page"
    assert "GpuOverloaded" not in {each["labels"]["alertname"] for each in webhook.alerts}
    assert {rule["health"] for group in prometheus.api("rules")["groups"] for rule in group["rules"]} == {"ok"}


def test_the_shipped_inhibitions(cleanup, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    cleanup.enter_context(start_alertmanager(tmp_path, cleanup.enter_context(Webhook()), address))
    eventually(lambda: fetch(f"http://{address}/-/ready")[0] == 200)
    # Name, node, GPU, subsystem, and whether it is silenced by another.
    cases = [
        ("GpuBottleneckSevere", "a", "0", "storage", False),
        ("GpuBottleneck", "a", "0", "storage", True),
        ("GpuUnderutilized", "a", "0", "gpu", True),
        ("GpuHostIowaitHigh", "a", "", "storage", True),
        ("GpuHostStorageFilling", "a", "", "storage", False),
        ("GpuMemoryErrors", "a", "0", "gpu", False),
        ("GpuUnderutilized", "a", "1", "gpu", False),
        ("GpuMfuLow", "a", "1", "gpu", True),
        ("GpuHostSwapping", "a", "", "memory", False),
        ("GpuHostSwapUsed", "a", "", "memory", True),
        ("GpuMemorySaturated", "b", "0", "gpu", False),
        ("GpuMemoryHigh", "b", "0", "gpu", True),
        ("GpuHostIowaitHigh", "b", "", "storage", False),
    ]
    for name, node, gpu, subsystem, _ in cases:
        labels = (f"alertname={name}", f"instance={node}", f"subsystem={subsystem}", *([f"gpu={gpu}"] if gpu else []))
        subprocess.run([tool("amtool"), f"--alertmanager.url=http://{address}", "alert", "add", *labels], check=True)

    def states():
        return sorted(
            (
                *(each["labels"].get(name, "") for name in ("alertname", "instance", "gpu", "subsystem")),
                bool(each["status"]["inhibitedBy"]),
            )
            for each in json.loads(fetch(f"http://{address}/api/v2/alerts")[2])
        )

    eventually(lambda: states() == sorted(cases))


@pytest.mark.parametrize(("severity", "receiver"), [("critical", "page"), ("warning", "ticket"), ("info", "nobody")])
def test_the_shipped_routes(severity, receiver):
    flags = (f"--config.file={ALERTMANAGER_CONFIG}", f"--verify.receivers={receiver}")
    subprocess.run([tool("amtool"), "config", "routes", "test", *flags, f"severity={severity}"], check=True)
