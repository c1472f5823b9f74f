import contextlib
import gzip
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from prometheus_client.openmetrics.parser import text_string_to_metric_families

from gpuwhy.client import Reporter
from gpuwhy.generate.reference import declared_metrics
from gpuwhy.model.metric import Histogram
from tests.nvml_double import HGX_H100, NvmlDouble
from tests.support.endpoints import endpoint, steadily, vllm
from tests.support.host_tree import HostTree
from tests.support.made_up_hardware import AMD_ADDRESSES, add_everything
from tests.support.processes import Exporter
from tests.support.reporting import stepping
from tests.support.tools import tool

PID = os.getpid()
# Which of these there are depends on the moment. tests/history has them.
ACCOUNTS = ("gpuwhy_workload_", "gpuwhy_gpu_finding_", "gpuwhy_finding_", "gpuwhy_rank_")
GOLDEN = Path(__file__).with_name("golden_series.txt")
PROMETHEUS_3_ACCEPT = (
    "application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.6,text/plain;version=0.0.4;q=0.3,*/*;q=0.2"
)


@pytest.fixture(scope="module")
def exporter(nvml_library, tmp_path_factory):
    folder = tmp_path_factory.mktemp("routes")
    under_mig = {"name": "H100", "mig_mode": 1, "temperature": 40, "pci_bus": 0x1C, "gpm": 1}
    working = HGX_H100 | {"utilization": 60, "pids": PID, "pci_bus": 0x1B, "field_29": 0}
    gpus = NvmlDouble(nvml_library, folder / "state", under_mig, working)
    memory = {name: value for name, value in HGX_H100.items() if name.startswith(("memory_", "gpm"))}
    gpus.set_mig(0, 0, name="H100 MIG 7g.80gb", gpu_instance=0, multiprocessors=132, pids="", **memory)
    tree = HostTree(folder / "host")
    add_everything(tree, PID)
    shutil.rmtree(tree.root / "sys/class/drm")
    shutil.rmtree(tree.root / f"sys/bus/pci/devices/{AMD_ADDRESSES[0]}")
    (tree.root / f"proc/{PID}/task").symlink_to(f"/proc/{PID}/task")
    flags = (*tree.flags, f"--config.file={tree.root}/gpuwhy.yml", f"--client.socket=@gpuwhy-test-{PID}")
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(endpoint(steadily(vllm)))
        server = f"{{url: '{url}', gpus: 0, latency_objective: 2s}}"
        config = f"network: {{expected_rdma_ports: 2}}\ninference: {{servers: {{chat: {server}}}}}"
        tree.write("gpuwhy.yml", f"{config}\nprobes: {{targets: {{peer: '{url.split('/')[2]}'}}}}")
        stack.enter_context(tree)
        running = stack.enter_context(Exporter(folder / "log", *flags, environment=gpus.environment))
        stack.enter_context(stepping(Reporter(f"@gpuwhy-test-{PID}", flops_per_token=1e9)))
        running.scrape_when(
            lambda scrape: scrape.select("training_mfu_ratio") and scrape.select("inference_latency_seconds")
        )
        running.scrape_when(lambda scrape: scrape.select("gpu_mig_activity_ratio"))
        running.scrape_when(lambda scrape: (scrape.get("gpu_observed_seconds_total", signal="sm") or 0) > 2)
        running.scrape_when(lambda scrape: scrape.select("gpu_busiest_thread_ratio"))
        running.scrape_when(lambda scrape: scrape.select("gpu_peak_share_ratio"))
        yield running


def test_series_match_the_golden_list(exporter):
    """Catches renames. UPDATE_GOLDEN=1 rewrites the list."""
    lines = [line.rpartition(" ")[0] for line in exporter.scrape().text.splitlines() if not line.startswith("#")]
    lines = [each for each in lines if not each.startswith(ACCOUNTS)]
    # The verdict is on this very process, and so depends on what it happens to do.
    lines = [
        re.sub(r'(cause|confidence|pattern)="\w+"', r'\1=""', each) if "_verdict_" in each else each for each in lines
    ]
    series = re.sub(r'\{version=".*"', '{version=""', "".join(f"{line}\n" for line in sorted(lines)))
    series = re.sub(r'reporter="[\d.]+"', 'reporter=""', series)
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text(series)
    assert series == GOLDEN.read_text()


def test_every_declared_metric_is_served_with_its_declared_labels(exporter):
    samples = exporter.scrape().samples
    served = {(sample.name, frozenset(sample.labels)) for sample in samples if sample.name.startswith("gpuwhy_")}
    histogram = {"_bucket": ("le",), "_count": (), "_sum": ()}
    declared = [
        (metric.name + suffix, frozenset(labels + more))
        for metric, labels in declared_metrics()
        for suffix, more in (histogram if isinstance(metric.kind, Histogram) else {"": ()}).items()
    ]
    # These cannot be had beside the rest, or from a tree of files. Their own tests name them.
    elsewhere = (
        "gpuwhy_gpu_mfu_problem_info",
        "gpuwhy_gpu_workload_mig_info",
        "gpuwhy_replay_info",
        "gpuwhy_rdma_blind_spot_info",
        "gpuwhy_driver_unreachable_info",
        "gpuwhy_inference_front_end_ratio",
        "gpuwhy_history_state",
        *ACCOUNTS,
        "gpuwhy_network_bond_members_down",
        "gpuwhy_network_pause_",
        "gpuwhy_network_discards_",
    )
    wanted = {(name, labels) for name, labels in declared if not name.startswith(elsewhere)}
    served = {each for each in served if not each[0].startswith(ACCOUNTS)}
    assert served == wanted, "a new metric needs its input in tests/support/host_tree.py or the stand-in GPU"
    assert len({name.removesuffix("_total") for name, _ in declared}) == len(declared)


def test_no_label_takes_the_name_of_a_target_label():
    reserved = {"job", "instance", "namespace", "pod", "container", "node", "zone", "role"}
    assert not reserved & {label for _, labels in declared_metrics() for label in labels}


def test_text_is_the_default_and_passes_promtool(exporter):
    _, headers, body = exporter.fetch("/metrics")
    assert headers["Content-Type"] == "text/plain; version=0.0.4; charset=utf-8"
    assert "Content-Encoding" not in headers
    subprocess.run([tool("promtool"), "check", "metrics"], input=body, check=True)


def test_openmetrics_and_gzip_on_request(exporter):
    _, headers, body = exporter.fetch("/metrics", Accept=PROMETHEUS_3_ACCEPT, Accept_Encoding="gzip")
    assert headers["Content-Type"].startswith("application/openmetrics-text; version=1.0.0")
    assert headers["Content-Encoding"] == "gzip"
    kinds = {family.name: family.type for family in text_string_to_metric_families(gzip.decompress(body).decode())}
    assert (kinds["gpuwhy_gpu_busy_seconds"], kinds["gpuwhy_gpu_up"]) == ("counter", "gauge")


def test_the_page_links_to_the_metrics(exporter):
    status, _, body = exporter.fetch("/")
    assert status == 200
    assert b'<a href="metrics">' in body


@pytest.mark.parametrize(("route", "status"), [("/-/healthy", 200), ("/docs", 404), ("/openapi.json", 404)])
def test_other_routes(exporter, route, status):
    assert exporter.fetch(route)[0] == status
