"""`docker-compose.yml` under Debian's Docker engine, without Grafana. The job runs in a container too."""

import json
import re

import pytest
import yaml

from tests.kernel import images
from tests.kernel.exporter import run_beside_gpus, scraped
from tests.kernel.guest import unpack
from tests.support.tools import ROOT, tool

pytestmark = pytest.mark.kernel

SERVICES = ("alertmanager", "exporter", "prometheus")


def prepare(folder):
    """Returns the commands that import the images under Compose's names."""
    (folder / "engine").mkdir()
    unpack(folder / "engine", "docker.io", "containerd", "runc")
    prometheus, alertmanager = tool("prometheus"), tool("prometheus-alertmanager")
    images.of_a_program(folder / "prometheus.tar", prometheus, "/prometheus")
    images.of_a_program(
        folder / "alertmanager.tar", alertmanager, "/alertmanager", "/usr/share/prometheus/alertmanager"
    )
    images.of_the_exporter(folder / "exporter.tar")
    # This is how NVIDIA's runtime adds the driver's library.
    driver = {"volumes": [f"{folder}/gpu:{folder}/gpu:ro"], "environment": ["LD_LIBRARY_PATH", "NVML_DOUBLE_STATE"]}
    (folder / "driver.yml").write_text(json.dumps({"services": {"exporter": driver}}))
    # The guest's /etc is read-only, and it has no iptables. No service needs a bridge.
    engine = {"bridge": "none", "iptables": False, "data-root": "/mnt", "deprecated-key-path": "/run/key.json"}
    (folder / "daemon.json").write_text(json.dumps(engine))
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    entries = ([alertmanager], ["python", "-m", "gpuwhy"], [prometheus])
    return "\n".join(
        f"docker import -c 'USER 65534:65534' -c 'ENV PYTHONPATH=/opt/gpuwhy' -c 'ENTRYPOINT {json.dumps(entry)}'"
        f" - {services[name]['image']} <{name}.tar"
        for name, entry in zip(SERVICES, entries, strict=True)
    )


def test_the_stack_comes_up_and_prometheus_has_a_containers_verdict(tmp_path):
    script = f"""
        load overlay
        export PATH=$PATH:$PWD/engine/usr/bin:$PWD/engine/usr/sbin HOME=/run
        mount --make-rshared /  # as systemd does
        mount -t tmpfs -o size=1G none /mnt
        dockerd --config-file=daemon.json >dockerd.log 2>&1 &
        until docker version >version 2>&1; do kill -0 $!; sleep 3; done
        {prepare(tmp_path)}
        compose() {{ {tool("docker-compose")} --file={ROOT}/docker-compose.yml --file=driver.yml "$@"; }}
        trap 'compose logs >services.log' EXIT
        compose up --detach {" ".join(SERVICES)}
        docker run --detach --cpus=0.2 --pid=host --network=none --volume=$PWD/gpu:$PWD/gpu --entrypoint=python \\
            $(docker images --quiet gpuwhy) ${{JOB#* }} compute 0.1 >container
        for try in $(seq 60); do sleep 3; scrape first && break; done
        # The default window is a minute, and so is the rules' interval.
        sleep 75
        scrape job
        ask() {{ busybox wget -q -O $1.json "http://127.0.0.1:9090/api/v1/$1?$2"; }}
        ask query query=gpuwhy_gpu_bottleneck==1; ask rules; ask alertmanagers
        busybox wget -q -O - http://127.0.0.1:9093/-/ready
        docker inspect $(compose ps --quiet) >services.json
        ss --listening --tcp --udp --numeric --no-header >sockets
    """
    run_beside_gpus(tmp_path, script, seconds=900)
    services, verdict, rules, managers = (
        json.loads((tmp_path / f"{name}.json").read_text()) for name in ("services", "query", "rules", "alertmanagers")
    )
    assert [(each["State"]["Status"], each["RestartCount"]) for each in services] == [("running", 0)] * 3
    assert [each["metric"]["cause"] for each in verdict["data"]["result"]] == ["cpu_quota"]
    groups = rules["data"]["groups"]
    assert len(groups) == len(list(ROOT.glob("alerts/*.rules.yml")))
    assert {rule["health"] for group in groups for rule in group["rules"]} == {"ok"}
    assert len(managers["data"]["activeAlertmanagers"]) == 1
    scrape, container = scraped(tmp_path, "job"), (tmp_path / "container").read_text()[:12]
    assert scrape.by("gpu_workload_cpu_limit_cores", "workload_container") == {container: 0.2}
    assert scrape.get("history_state", state="ok") == 1
    listening = re.findall(r"^(?:\S+\s+){4}(\S+)", (tmp_path / "sockets").read_text(), re.MULTILINE)
    assert sorted(listening) == ["127.0.0.1:19473", "127.0.0.1:9090", "127.0.0.1:9093"]
