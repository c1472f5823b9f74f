"""One table of jobs for the verdict on all ranks: in Python, and in the rules under the real promtool."""

import pytest
from pytest import approx

from gpuwhy.diagnosis.job import judge_job
from gpuwhy.generate.alerts import ranks
from gpuwhy.model.ranks import HANGS
from tests.diagnosis.jobs import JOBS, SPINS, Job, slow, stalled, waits
from tests.rules.cases import UP, finding, losing, words_for
from tests.rules.promtool import SHIPPED, inputs, run_promtool
from tests.rules.test_fleet import expect
from tests.rules.test_incidents import SENT, says

FILES = [path for path in SHIPPED if path.name.split("-")[1].startswith(("findings", "ranks", "jobs", "incidents"))]
JOB = {"workload": "slurm:7", "user": "ann"}


def series_of(job, losses=(), size_is_known=True, lasts=30):
    """One rank on each node. `losses` has further series for each."""
    found = []
    for number, rank in enumerate(job.ranks):
        labels = f'gpu="0",workload="slurm:7",user="ann",rank="{number}",pid="{100 + number}"'
        parts = {"own": rank.own, "lost": rank.lost, "standstill": rank.standstill, "work": rank.work}
        parts = {"judged": 1} | (parts if rank.is_in_step and rank.stall != "gone" else {})
        values = {
            f'rank_seconds_total{{{labels},part="{name}"}}': f"0+{60 * share:g}x{lasts} stale"
            for name, share in parts.items()
        }
        if rank.stall != "gone" and size_is_known:
            values[f"rank_world_size{{{labels}}}"] = len(job.ranks) + job.unseen
        if rank.stall:
            how = f'state="{rank.stall}",confidence="{"high" if rank.shows_a_hang else "low"}",line="{rank.line}"'
            values[f"rank_stalled_seconds{{{labels},{how}}}"] = f"{rank.stalled_seconds}x{lasts} stale"
        found += inputs(values | {UP: 1} | (losses[number] if losses else {}), f"n{number}")
    return found


@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_the_function(job):
    found = judge_job(job.ranks, len(job.ranks) + job.unseen, hang_after=120)
    assert (found.situation, found.culprit) == (job.situation, job.culprit)
    assert job.lost is None or found.lost == approx(job.lost)


def test_the_rules(tmp_path):
    tests = []
    for name, job in JOBS.items():
        # Without the counters or a rank that stands out, the function's hang is too uncertain for a page.
        pages = job.situation in HANGS and any(it.shows_a_hang or it.stall != "waiting" for it in job.ranks)
        wanted = {'count(ALERTS{alertname="GpuJobHung",alertstate="firing"})': {"": 1} if pages else {}}
        if job.situation in HANGS:
            wanted[f"count by (rank) ({ranks.ODD_RANK})"] = {} if job.culprit is None else {f'rank="{job.culprit}"': 1}
        else:
            culprit = {} if job.culprit is None else {f'rank="{job.culprit}",situation="{job.situation}"': 1}
            wanted[f"count by (rank, situation) ({ranks.CULPRIT})"] = culprit
        if job.lost is not None:
            wanted[f"sum(round(1000 * {ranks.JOB_LOSS} - 0.01))"] = {"": round(1000 * job.lost - 0.01)}
        checks = [expect(query, series_of(job), each, 3) for query, each in wanted.items()]
        tests.append(checks[0] | {"name": name, "promql_expr_test": [it["promql_expr_test"][0] for it in checks]})
    run_promtool(tmp_path, FILES, tests)


COLLECTIVE = {finding("collective", "software"): losing(0.6)} | words_for("collective")
LOADER = {finding("cpu_loader", "cpu", "few_workers"): losing(0.6)} | words_for("few_workers")
HOT = {finding("thermal", "gpu", scope="gpu"): losing(0.4)}
FABRIC = {finding("interconnect", "network", scope="outage", resource="the RDMA fabric"): losing(0.6)}
STRAGGLER = {finding("straggler", "software"): losing(1)}
TICKET = {'alertname="GpuJobLosingTime",workload="slurm:7"': 1}
INCIDENTS = {
    "a slow loader": (JOBS["a_slow_rank"], [COLLECTIVE, COLLECTIVE, LOADER, COLLECTIVE], TICKET),
    "and a lossy fabric": (JOBS["a_slow_rank"], [FABRIC, FABRIC, LOADER, FABRIC], TICKET),
    "one lossy link": (
        JOBS["a_lossy_link"],
        [COLLECTIVE, FABRIC],
        {'alertname="GpuSharedResourceSlowSevere",resource="the RDMA fabric"': 1},
    ),
    "a hot GPU": (
        Job([slow(0.4), waits(0.4)], ""),
        [HOT, COLLECTIVE],
        {'alertname="GpuHardwareSlow",instance="n0"': 1},
    ),
    "a pipeline": (JOBS["uneven_stages"], [COLLECTIVE, {}, COLLECTIVE], {}),
    "an evaluation": (JOBS["rank_0_evaluates"], [{}, *[COLLECTIVE] * 3], TICKET),
    "a node that is not scraped": (JOBS["all_that_are_scraped_wait"], [COLLECTIVE] * 3, TICKET),
    "a deadlock": (
        JOBS["a_rank_deadlocks"],
        [COLLECTIVE, STRAGGLER, COLLECTIVE],
        {'alertname="GpuJobHung",workload="slurm:7"': 1},
    ),
}


def test_an_incident_across_nodes_is_one_alert(tmp_path):
    sent = SENT.replace('alertstate="firing"', 'alertstate="firing",alertname!="GpuJobStraggler"')
    ever = f"group by (alertname, instance, workload, resource) (max_over_time(({sent})[20m:1m]))"
    run_promtool(
        tmp_path,
        FILES,
        [expect(ever, series_of(job, losses), alerts, 20) for job, losses, alerts in INCIDENTS.values()],
    )


def test_a_launch_of_hidden_size_is_as_large_as_it_was_ever_seen(tmp_path):
    hung = 'count(ALERTS{alertname="GpuJobHung",alertstate="firing"})'
    healthy, stuck = (
        series_of(Job(each, ""), size_is_known=False, lasts=lasts)
        for each, lasts in (([waits(0)] * 3, 2), ([SPINS, stalled("idle")], 30))
    )
    third_node = [each for each in healthy if '"n2"' in each["series"]]
    run_promtool(tmp_path, FILES, [expect(hung, stuck, {"": 1}, 20), expect(hung, stuck + third_node, {}, 20)])


def test_the_notifications_name_the_rank(tmp_path):
    ticket = {
        "summary": "A job keeps losing GPU time to its own code or limits.",
        "description": "slurm:7 of ann lost 60% of 4 GPUs in the last 10m. All wait for rank 2, on node n2, GPU 0."
        " Bottleneck: the title of few_workers (few_workers). Up to 2.7 times faster.",
        "action": "The fix for few_workers.",
        "jobs": "slurm:7 of ann has lost 0.60 GPU-hours so far.",
        "report_url": "http://n2:19473/jobs/slurm%3A7",
    }
    page = {
        "summary": "A job holds its GPUs and makes no progress.",
        "description": "No rank of slurm:7 of ann has made progress for 5m 0s."
        " All wait for rank 1, on node n1, GPU 0, whose process 101 is idle.",
        "action": "`gpuwhy job ID --prometheus URL`, or `gpuwhy diagnose` on the node, shows where the ranks stand."
        " If they are stuck, restart the job from its last checkpoint.",
        "jobs": "",
        "report_url": "http://n1:19473/jobs/slurm%3A7",
    }
    own = JOB | {"severity": "warning", "subsystem": "job", "audience": "owner"}
    hang = JOB | {"severity": "critical", "subsystem": "software", "cause": "hang"}
    tests = [
        says("GpuJobLosingTime", series_of(*INCIDENTS["a slow loader"][:2]), 15, own, ticket),
        says("GpuJobHung", series_of(JOBS["a_rank_deadlocks"]), 3, hang, page),
    ]
    run_promtool(tmp_path, FILES, tests)


def test_a_straggler_is_the_rank_that_the_others_wait_for(tmp_path):
    query = 'count by (instance, cause, rank) (ALERTS{alertname="GpuJobStraggler",alertstate="firing"})'
    series, starved = series_of(*INCIDENTS["a slow loader"][:2]), series_of(JOBS["all_ranks_starve"], [LOADER] * 3)
    tests = [expect(query, series, {'instance="n2",cause="cpu_loader",rank="2"': 1}), expect(query, series, {}, 9)]
    run_promtool(tmp_path, FILES, [*tests, expect(query, starved, {})])
