"""Which one alert an incident becomes, for how long, and what it says."""

import pytest

from tests.rules.cases import AT_ITS_LIMIT, HOT, UP, VRAM, finding, losing, words_for
from tests.rules.promtool import SHIPPED, inputs, run_promtool
from tests.rules.test_fleet import expect

INCIDENTS = [path for path in SHIPPED if "incidents" in path.name or "findings" in path.name]
SENT = 'count by (alertname, instance, workload, resource) (ALERTS{alertstate="firing"})'
OWN = 'alertname="GpuJobLosingTime",workload="slurm:7"'
WORDS = words_for("io_limit") | words_for("remote_mount")


def cluster(*nodes):
    return [series for number, each in enumerate(nodes) for series in inputs(each | {UP: 1} | WORDS, f"n{number}")]


def by_minute(shares):
    """A counter that loses these shares, one for each minute."""
    return " ".join(f"{60 * sum(shares[:minute]):g}" for minute in range(len(shares) + 1))


def on_the_mount(job, share=0.8, **labels):
    return {finding("storage_read", "storage", "remote_mount", "cluster", "/data", job=job, **labels): losing(share)}


CASES = {
    "a job on two nodes": ([{AT_ITS_LIMIT: losing(0.8)}] * 2, {OWN: 1}),
    "the tasks of an array": (
        [{finding("cpu_loader", "cpu", job=f"slurm:7_{task}"): losing(0.8)} for task in (1, 2)],
        {OWN: 1},
    ),
    "one user's jobs on two nodes without a scheduler": (
        [{finding("cpu_loader", "cpu", job="user:ann"): losing(0.8)}] * 2,
        {f'alertname="GpuJobLosingTime",workload="user:ann",instance="n{node}"': 1 for node in (0, 1)},
    ),
    "two causes in turn": (
        [{AT_ITS_LIMIT: by_minute([0.8, 0] * 20), finding("cpu_loader", "cpu"): by_minute([0, 0.8] * 20)}],
        {OWN: 1},
    ),
    "starved for four minutes in five": ([{AT_ITS_LIMIT: by_minute([0.6, 0.6, 0.6, 0.6, 0] * 8)}], {OWN: 1}),
    "one bad stretch of eight minutes": ([{AT_ITS_LIMIT: by_minute([1] * 8 + [0] * 30)}], {}),
    "one job on a slow mount": ([on_the_mount("slurm:7")] * 3, {OWN: 1}),
    "three jobs on one slow mount": (
        [on_the_mount(f"slurm:{job}") for job in (7, 8, 9)],
        {'alertname="GpuSharedResourceSlowSevere",resource="/data"': 1},
    ),
    "the same with low confidence": (
        [on_the_mount(f"slurm:{job}", confidence="low") for job in (7, 8, 9)],
        {'alertname="GpuSharedResourceSlow",resource="/data"': 1},
    ),
    "a hot GPU whose sibling waits": (
        [{HOT: losing(0.6), finding("straggler", "software", scope="gpu", gpu=1): losing(0.6)}],
        {'alertname="GpuHardwareSlowSevere",instance="n0"': 1},
    ),
}


@pytest.mark.parametrize(("nodes", "alerts"), CASES.values(), ids=CASES)
def test_an_incident_is_one_alert_that_stays(tmp_path, nodes, alerts):
    run_promtool(tmp_path, INCIDENTS, [expect(SENT, cluster(*nodes), alerts, minute) for minute in range(12, 24)])


def test_it_ends_once_and_a_job_near_the_limit_does_not_flap(tmp_path):
    mended = cluster({AT_ITS_LIMIT: by_minute([0.8] * 30 + [0] * 40)})
    wavering = cluster({AT_ITS_LIMIT: by_minute([0.8] * 12 + ([0.15] * 20 + [0.25] * 20) * 2)})
    minutes = 'count_over_time(count(ALERTS{alertstate="firing"})[90m:1m])'
    tests = [expect(minutes, mended, {"": 37}, 70), expect(minutes, wavering, {"": 80}, 90)]
    run_promtool(tmp_path, INCIDENTS, tests)


def says(name, series, minute, labels, annotations):
    kind = {"job": "job", "gpu": "hardware", "shared": "shared"}.get(labels["subsystem"])
    names = ("instance", "workload", "user") if kind == "job" else ("instance", "resource")
    labels = labels | (
        {"incident": "/".join(("gpuwhy", kind, *(labels.get(each, "") for each in names)))} if kind else {}
    )
    alerts = [{"exp_labels": {"job": "gpuwhy", **labels}, "exp_annotations": annotations}]
    check = {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": alerts}
    return {"interval": "1m", "input_series": series, "alert_rule_test": [check]}


def test_a_ticket_names_the_job_its_owner_its_loss_and_one_fix(tmp_path):
    lost = 'workload_gpu_lost_seconds_total{workload="slurm:7",user="ann",cause="storage_read"}'
    series = cluster(*({AT_ITS_LIMIT: losing(share), lost: losing(share)} for share in (0.4, 0.8)))
    labels = {"workload": "slurm:7", "user": "ann", "severity": "warning", "subsystem": "job", "audience": "owner"}
    annotations = {
        "summary": "A job keeps losing GPU time to its own code or limits.",
        "description": "slurm:7 of ann has GPUs on n1, n0 that lost up to 80% of the last 10m."
        " Bottleneck: the title of io_limit (io_limit).",
        "action": "The fix for io_limit.",
        "jobs": "slurm:7 of ann has lost 0.60 GPU-hours so far.",
        "report_url": "http://n1:19473/jobs/slurm%3A7",
    }
    bursts = cluster({AT_ITS_LIMIT: by_minute(([0.9] * 8 + [0] * 12) * 2)})
    in_bursts = annotations | {
        "description": "slurm:7 of ann has GPUs on n0 that lost up to 36% of the last 20m."
        " Bottleneck: the title of io_limit (io_limit).",
        "jobs": "slurm:7 of ann has lost 0.14 GPU-hours so far.",
        "report_url": "http://n0:19473/jobs/slurm%3A7",
    }
    tasks = cluster(
        *(
            {key.replace("slurm:7", f"slurm:7_{task}"): losing(share) for key in (AT_ITS_LIMIT, lost)}
            for task, share in ((1, 0.4), (2, 0.8))
        )
    )
    name = "GpuJobLosingTime"
    tests = [says(name, series, 30, labels, annotations), says(name, bursts, 21, labels, in_bursts)]
    tests.append(says(name, tasks, 30, labels, annotations))
    run_promtool(tmp_path, INCIDENTS, tests)


def test_a_ticket_for_heat_names_only_the_hot_gpu(tmp_path):
    waiting = finding("straggler", "software", scope="gpu", gpu=1)
    annotations = {
        "summary": "A node's GPUs lose time to their own hardware.",
        "description": "GPU 0 of n0 lost up to 40% of the last 10m. Bottleneck: the title of thermal (thermal).",
        "action": "The fix for thermal.",
        "jobs": "It has cost 0.40 GPU-hours so far: slurm:7 of ann (0.40 GPU-hours).",
        "report_url": "http://n0:19473/jobs/slurm%3A7",
    }
    series = cluster({HOT: losing(0.4), waiting: losing(0.4)} | words_for("thermal"))
    labels = {"instance": "n0", "severity": "warning", "subsystem": "gpu"}
    run_promtool(tmp_path, INCIDENTS, [says("GpuHardwareSlow", series, 30, labels, annotations)])


def test_a_page_names_the_mount_and_the_jobs_that_wait_for_it(tmp_path):
    series = cluster(on_the_mount("slurm:7") | on_the_mount("slurm:7", gpu=1), on_the_mount("slurm:8", 0.6))
    annotations = {
        "summary": "Jobs lose time to something that they share.",
        "description": "GPUs on n0, n1 lost up to 80% of the last 10m to /data."
        " Bottleneck: the title of remote_mount (remote_mount).",
        "action": "Check the server of /data, its load, and the network path to it.",
        "jobs": "It has cost 1.10 GPU-hours so far: slurm:7 of ann (0.80 GPU-hours), slurm:8 of ann (0.30 GPU-hours).",
        "report_url": "http://n0:19473/jobs/slurm%3A7",
    }
    labels = {"resource": "/data", "severity": "critical", "subsystem": "shared"}
    run_promtool(tmp_path, INCIDENTS, [says("GpuSharedResourceSlowSevere", series, 30, labels, annotations)])


def test_the_digest_fires_once_a_day_and_only_if_it_has_something_to_say(tmp_path):
    files = [path for path in SHIPPED if path.name in ("gpuwhy-gpu.rules.yml", "gpuwhy-digest.rules.yml")]
    digest = 'count(ALERTS{alertname="GpuDailyDigest",alertstate="firing"})'
    full, empty = (cluster({VRAM: f"{share}x60 stale"}) for share in (0.9, 0.1))
    tests = [expect(digest, full, {"": 1} if minute == 481 else {}, minute) for minute in (479, 481, 540)]
    run_promtool(tmp_path, files, [*tests, expect(digest, empty, {}, 481)])
