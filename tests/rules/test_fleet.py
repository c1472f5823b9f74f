"""Rules that look at several nodes, and the recording rules."""

from gpuwhy.generate.alerts import recording
from gpuwhy.generate.alerts.rule import Queries
from gpuwhy.settings.config import Config
from tests.rules.cases import (
    DECODES,
    GPU,
    LOST_TO_DECODING,
    LOST_TO_READS,
    UP,
)
from tests.rules.promtool import SHIPPED, inputs, run_promtool


def expect(query, series, expected, minute=16):
    """`expected` gives each value by its labels."""
    samples = [{"labels": f"{{{labels}}}", "value": value} for labels, value in expected.items()]
    check = {"expr": query, "eval_time": f"{minute}m", "exp_samples": samples}
    return {"name": f"{query}: {expected}", "interval": "1m", "input_series": series, "promql_expr_test": [check]}


def firing(alert, by):
    return f'count by ({by}) (ALERTS{{alertname="{alert}",alertstate="firing"}})'


def nodes(*values):
    return [series for number, each in enumerate(values) for series in inputs(each, f"n{number}")]


def in_pod(values, pod, lasts):
    """With a label that the Prometheus operator attaches."""
    return inputs({name.replace("{", f'{{pod="{pod}",'): lasts.format(value) for name, value in values.items()})


def test_drivers_are_compared_within_a_model(tmp_path):
    def gpu(model, driver):
        return {f'gpu_info{{{GPU},model="{model}",driver_version="{driver}"}}': 1}

    query = firing("GpuDriverVersionsMixed", "model")
    tests = [
        expect(query, nodes(gpu("H100", 570), gpu("H100", 580), gpu("A100", 570)), {'model="H100"': 1}),
        expect(query, nodes(gpu("H100", 580), gpu("H100", 580), gpu("A100", 570)), {}),
    ]
    run_promtool(tmp_path, SHIPPED, tests)


def test_a_job_without_targets_is_noticed(tmp_path):
    query = firing("GpuExporterDown", "reason")
    tests = [
        expect(query, inputs({"up{}": 1}, job="misnamed"), {'reason="no_target"': 1}),
        expect(query, inputs({"up{}": 1}), {}),
    ]
    run_promtool(tmp_path, SHIPPED, tests)


def test_lost_time_adds_up_by_node_and_by_workload(tmp_path):
    def lost(job):
        return f'workload_gpu_lost_seconds_total{{workload="slurm:{job}",user="ann",cause="storage_read"}}'

    losing = {LOST_TO_READS: "900+30x30", LOST_TO_DECODING: "900+15x30", DECODES: 0}
    series = nodes(losing | {UP: 1, lost(7): "900+30x30", lost(8): "_x16 15"}, losing | {LOST_TO_READS: 900})
    by_node = {'instance="n0",cause="storage_read"': 0.5}
    by_node |= {f'instance="{node}",cause="cpu_loader"': 0.25 for node in ("n0", "n1")}
    by_job = Queries(Config()).each_interval("workload_gpu_lost_seconds_total", "workload, user, cause")
    # The second job has counted 15 s before its first scrape.
    by_workload = {'workload="slurm:7",cause="storage_read"': 0.5, 'workload="slurm:8",cause="storage_read"': 0.25}
    tests = [
        expect(f"sum by (instance, cause) ({recording.LOST_BY_GPU})", series, by_node),
        expect(f"sum by (workload, cause) ({by_job})", series, by_workload),
    ]
    run_promtool(tmp_path, SHIPPED, tests)


def test_a_gpu_counts_once_while_two_pods_overlap(tmp_path):
    gpu = {f"gpu_up{{{GPU}}}": 1, f"gpu_utilization_ratio{{{GPU}}}": 0.5, f"gpu_nvlinks_lost{{{GPU}}}": 2}
    gpu[f'gpu_info{{{GPU},model="H100",driver_version="580"}}'] = 1
    series = in_pod(gpu, "old", "{}x14") + in_pod(gpu, "new", "_x14 {}x20")
    tests = [
        expect(f"sum({recording.GPUS})", series, {"": 1}),
        expect(f"sum({recording.BUSY_GPUS})", series, {"": 0.5}),
        expect(f"sum({recording.DRIVERS})", series, {"": 1}),
        expect(f"sum by (fault) ({recording.FAULTS})", series, {'fault="NVLinks lost"': 1}),
    ]
    run_promtool(tmp_path, SHIPPED, tests)
