"""/metrics/dcgm under a real Prometheus, with the queries of those who read dcgm-exporter."""

import json
import re

from pytest import approx

from gpuwhy.web.dcgm import FIELDS
from tests.nvml_double import A100, H100, LOST, MIB
from tests.support.made_up_hardware import add_everything, add_process
from tests.support.processes import Scrape, eventually
from tests.support.prometheus import Prometheus
from tests.support.tools import ROOT

POD_PID, VIDEO = 70, {"encoder": 12, "decoder": 34}


def start(tree, make_gpus, serve, *flags):
    """A pod has GPU 0, shares GPU 1 with a Slurm job, and has one of the two MIG instances of GPU 2."""
    add_everything(tree, POD_PID)
    for pid in (71, 73):
        add_process(tree, pid, (tree.root / f"proc/{POD_PID}/cgroup").read_text())
    add_process(tree, 72, "0::/system.slice/slurmstepd.scope/job_7/step_0/user/task_0")
    under_mig = {"name": "H100", "mig_mode": 1, "gpm": 1, "temperature": 40}
    gpus = make_gpus(H100 | VIDEO | {"pids": POD_PID}, A100 | VIDEO | {"pids": "71 72", "utilization": 50}, under_mig)
    memory = {"memory_total": 40_000 * MIB, "memory_reserved": 0, "memory_used": 1000 * MIB}
    for slot, pids in enumerate(("73", "")):
        activity = {"gpm": 1, "gpm_1": 70 * (1 - slot), "gpm_2": 60 * (1 - slot), "gpm_5": 20 * (1 - slot)}
        gpus.set_mig(2, slot, name="H100 MIG 3g.40gb", gpu_instance=slot + 1, pids=pids, **memory, **activity)
    return gpus, serve(*tree.flags, *flags, gpus=gpus)


def samples(exporter):
    return Scrape(exporter.fetch("/metrics/dcgm")[2].decode()).samples


def test_the_queries_of_grafana_opencost_and_keda_give_the_right_values(tree, make_gpus, serve, cleanup, tmp_path):
    gpus, exporter = start(tree, make_gpus, serve)
    target = {"metrics_path": "/metrics/dcgm", "scrape_interval": "1s"}
    own = {"pod": "gpuwhy-x", "namespace": "monitoring", "container": "gpuwhy"}
    jobs = [
        target
        | {
            "job_name": name,
            "honor_labels": honours,
            "static_configs": [{"targets": [exporter.address], "labels": own}],
        }
        for name, honours in (("honoured", True), ("exported", False))
    ]
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": jobs}))
    prometheus = cleanup.enter_context(Prometheus(tmp_path / "prometheus.yml"))

    def answer(query, *labels, job="honoured"):
        found = prometheus.query(query.replace("{", f'{{job="{job}",'))
        return {" ".join(each["metric"].get(label, "-") for label in labels): float(each["value"][1]) for each in found}

    def all_are_right():
        board = '{instance=~".+", gpu=~"0|1"}'
        assert answer(f"DCGM_FI_DEV_GPU_TEMP{board}", "gpu") == {"0": 61, "1": 61}
        assert answer(f"avg(DCGM_FI_DEV_GPU_TEMP{board})") == {"": 61}
        assert answer(f"sum(DCGM_FI_DEV_POWER_USAGE{board})") == {"": 1225}
        assert answer(f"DCGM_FI_DEV_SM_CLOCK{board} * 1000000", "gpu") == {"0": 1647e6, "1": 1410e6}
        assert answer(f"DCGM_FI_DEV_GPU_UTIL{board}", "gpu", "hpc_job") == approx({"0 -": 90, "1 -": 50, "1 7": 50})
        assert answer("DCGM_FI_DEV_FB_USED{}", "gpu", "GPU_I_ID") == {
            "0 -": 39520,
            "1 -": 39520,
            "2 1": 1000,
            "2 2": 1000,
        }
        assert answer(f"DCGM_FI_PROF_PIPE_TENSOR_ACTIVE{board}", "gpu") == approx({"0": 0.6})

        usage = 'avg(avg_over_time(DCGM_FI_PROF_GR_ENGINE_ACTIVE{container!=""}[3s])) by (container, pod, namespace)'
        assert answer(usage, "namespace")["research"] == approx((0.9 + 0.7) / 2)
        inventory = (
            'avg(avg_over_time(DCGM_FI_DEV_DEC_UTIL{container!=""}[3s])) by (namespace, device, modelName, UUID)'
        )
        assert {
            key: value
            for key, value in answer(inventory, "namespace", "device", "modelName", "UUID").items()
            if "research" in key
        } == {
            f"research nvidia0 {H100['name']} GPU-made-up-0": 34,
            f"research nvidia1 {A100['name']} GPU-made-up-1": 34,
        }
        trigger = 'avg(DCGM_FI_DEV_GPU_UTIL{exported_namespace="research", exported_pod=~"trainer.*"})'
        assert answer(trigger, job="exported") == approx({"": 70})
        return True

    eventually(all_are_right)
    found = samples(exporter)
    assert {each.name.removeprefix("DCGM_FI_") for each in found} == set(FIELDS)
    first = {each.name.removeprefix("DCGM_FI_"): each for each in found if each.labels["gpu"] == "0"}
    assert {name: first[name].value for name in ("DEV_ENC_UTIL", "DEV_FB_RESERVED", "DEV_XID_ERRORS")} == {
        "DEV_ENC_UTIL": 12,
        "DEV_FB_RESERVED": 480,
        "DEV_XID_ERRORS": 13,
    }
    assert (first["DEV_TOTAL_ENERGY_CONSUMPTION"].value, first["PROF_PCIE_RX_BYTES"].value) == approx(
        (5e6, 200 * MIB), 0.01
    )
    labels = first["DEV_GPU_TEMP"].labels
    assert labels["Hostname"] == labels["hostname"] != ""
    assert re.fullmatch(r"00000000:[0-9A-F]{2}:00\.0", labels["pci_bus_id"])
    assert {each.labels["GPU_I_PROFILE"] for each in found if each.labels["gpu"] == "2"} == {"3g.40gb"}

    gpus.set(0, xids="13 79")
    eventually(lambda: answer('DCGM_FI_DEV_XID_ERRORS{gpu="0"}', "err_code") == {"79": 79})
    gpus.set(0, fault=LOST)
    eventually(
        lambda: [each.name for each in samples(exporter) if each.labels["gpu"] == "0"] == ["DCGM_FI_DEV_XID_ERRORS"]
    )


def test_the_video_engines_are_read_only_after_a_scrape_and_private_jobs_stay_unnamed(tree, make_gpus, serve):
    tree.write("gpuwhy.yml", "privacy: {jobs: private}")
    _, exporter = start(tree, make_gpus, serve, f"--config.file={tree.root}/gpuwhy.yml")
    exporter.scrape_when(lambda scrape: scrape.get("gpu_utilization_ratio", gpu=0))
    assert "DCGM_FI_DEV_DEC_UTIL" not in {each.name for each in samples(exporter)}
    eventually(lambda: "DCGM_FI_DEV_DEC_UTIL" in {each.name for each in samples(exporter)})
    assert not {"pod", "namespace", "hpc_job"} & {label for each in samples(exporter) for label in each.labels}


def test_the_manual_lists_every_name():
    served = (ROOT / "docs/deployment.md").read_text().partition("## What is missing")[0]
    assert set(re.findall(r"`((?:DEV|PROF)_\w+)`", served)) == set(FIELDS)
