"""Defines the recording rules and the PromQL that say how much time GPUs lose, and whose problem that is.

The `scope` label, which tells whose problem a loss is, is defined in `diagnosis/origin.py`.
"""

from gpuwhy.generate.alerts import ranks
from gpuwhy.generate.alerts.rule import Queries, number
from gpuwhy.settings.config import Config
from gpuwhy.settings.quantities import format_duration
from gpuwhy.signals.identity import ACROSS_NODES

BY_FINDING = "gpu_finding:gpuwhy_gpu_finding_lost_seconds:rate"
BY_JOB = "gpu_workload:gpuwhy_gpu_finding_lost_seconds:rate"
BY_RESOURCE = "gpu_resource:gpuwhy_gpu_finding_lost_seconds:rate"
SHARED = "resource:gpuwhy_jobs:shared"
TEXTS = "finding:gpuwhy_finding_info:group"
WAITS_EXPLAINED = "workload:gpuwhy_gpu_finding_lost_seconds:waits_explained"
"""Lists the jobs whose waits in collectives are part of another incident, or of none."""

FINDING_LABELS = "gpu, uuid, workload, user, cause, subsystem, pattern, confidence, scope, resource"
JOB, RESOURCE = "job, instance, workload, user", "job, instance, resource"
"""These labels tell one incident from another. `instance` is empty where an incident can span nodes."""
IS_A_BOTTLENECK, IS_NOT_THE_JOBS = 'subsystem!="none"', 'scope!="job"'
IS_SHARED, IS_HARDWARE, IS_SURE = 'scope=~"node|cluster|outage"', 'scope="gpu"', 'confidence!="low"'


class Losses(Queries):
    """Builds queries on the recorded losses. Every loss is a share of one GPU's time."""

    def findings(self, *matchers: str) -> str:
        return self.recorded(BY_FINDING, *matchers)

    def share(self, series: str, seconds: float) -> str:
        """Averages a recorded loss over this many seconds. An interval without a sample counts as no loss."""
        return f"sum_over_time({series}[{self.span(seconds)}]) / {self.intervals_in(seconds)}"

    def lasting(self, series: str) -> str:
        """Selects the GPUs that lost `lasting_loss` over the last two hold times, and reached it in the first.

        This replaces the rule's `for`, which one good minute of a bursty job would restart.
        """
        hold, limit = self.config.alerts.cause_hold, number(self.config.thresholds.lasting_loss)
        earlier = f"max_over_time({series}[{self.span(hold)}] offset {format_duration(hold or 1)})"
        return f"{self.share(series, 2 * hold)} >= {limit}\n  and {earlier} >= {limit}"

    def not_yet_over(self, series: str) -> str:
        """Selects the GPUs that keep an incident open.

        Half of the loss that opens an incident is enough, so that a job near the limit opens only one.
        """
        limit = number(self.config.thresholds.lasting_loss)
        return f"{self.share(series, 2 * self.config.alerts.cause_hold)} >= {limit} / 2"

    def of_the_jobs_own(self, unless: str = "") -> str:
        """Returns the query for what each job now loses on each GPU. `unless` holds further `unless` clauses.

        Losses to the GPU's hardware, and hangs of more than low confidence, are left out, since other alerts cover
        them.
        """
        own, hung = self.findings(IS_A_BOTTLENECK, 'scope!="gpu"'), self.findings('cause="hang"', IS_SURE)
        return f"sum by ({JOB}, gpu) ({_arrays_as_one(f'{own} unless {hung}{unless}')})"


def records(config: Config) -> dict[str, str]:
    """Returns the recording rules for losses by finding, job and resource, and for which resources are shared.

    A resource counts as shared if it slows `sharing_jobs` jobs, or if it is seen to be broken.
    """
    losses, limits = Losses(config), config.thresholds
    recent = losses.share(losses.findings(IS_SHARED), config.alerts.cause_hold)
    # Each GPU counts for one job only, so that two jobs which follow each other on it are not taken to share anything.
    slowed = (
        "topk by (job, instance, gpu, resource) (1, sum by (job, instance, gpu, workload, scope, resource)"
        f" ({recent}) >= {number(limits.lasting_loss)})"
    )
    # The tasks of a Slurm array are counted one by one here, since each runs independently.
    jobs = f"group by (job, instance, workload, resource, apart) ({_with_nodes_apart(by_scope(slowed))})"
    # A fabric is judged after slow ranks, since the ranks that wait for one of those look the same.
    fabric = losses.findings('cause="interconnect"', 'scope="outage"')
    shared, culprit = losses.findings(IS_NOT_THE_JOBS), losses.recorded(ranks.CULPRIT)
    not_the_jobs = f"\n  {shared}\n  unless ({fabric} and on (job, workload) {culprit})\n"
    broken = by_scope(losses.recorded(BY_RESOURCE, 'scope="outage"'))
    elsewhere = f"sum by ({JOB}, gpu, scope, resource) ({losses.share(shared, config.alerts.cause_hold)})"
    is_hardware = losses.recorded(BY_RESOURCE, IS_HARDWARE)
    return {
        BY_FINDING: losses.each_interval("gpu_finding_lost_seconds_total", FINDING_LABELS),
        BY_JOB: losses.of_the_jobs_own(),
        BY_RESOURCE: f"sum by ({RESOURCE}, gpu, scope) ({not_the_jobs})",
        SHARED: f"count by ({RESOURCE}) ({jobs}) >= {number(limits.sharing_jobs)}\nor group by ({RESOURCE}) ({broken})",
        WAITS_EXPLAINED: f"group by (job, workload) (\n  {elsewhere} >= {number(limits.lasting_loss)} / 2\n"
        f"  and on (job, resource) ({losses.recorded(SHARED)} or {is_hardware})\n  or {ranks.is_uneven(losses)}\n)",
        TEXTS: f"group by (job, finding, title, fix) ({losses.series('finding_info')})",
    }


def with_finding(series: str) -> str:
    """Adds `finding`, which is the pattern, or the cause where there is none."""
    return (
        f'label_replace(label_replace({series}, "finding", "$1", "cause", "(.*)"), "finding", "$1", "pattern", "(.+)")'
    )


def per_job(gpus: str) -> str:
    """Takes the loss of each job's worst GPU. A job with one name on all its nodes is merged across them."""
    return f"max by ({JOB}) ({_across_nodes(gpus, 'workload', ACROSS_NODES)})"


def per_resource(gpus: str) -> str:
    """Takes the loss of the worst GPU among those that wait for each resource."""
    return f"max by ({RESOURCE}) ({by_scope(gpus)})"


def by_scope(gpus: str) -> str:
    """Empties `instance` for the resources that many nodes share, so that their series can be merged."""
    return _across_nodes(gpus, "scope", "cluster|outage")


def _across_nodes(series: str, label: str, regex: str) -> str:
    """Empties `instance` where `label` matches. `node` keeps the old value, since no two series may become equal."""
    return f'label_replace({_copied(series, "instance", "node")}, "instance", "", "{label}", "{regex}")'


def _with_nodes_apart(series: str) -> str:
    """Adds the label `apart`, which separates two nodes' workloads of one name, unless that name spans nodes."""
    return f'label_replace({_copied(series, "node", "apart")}, "apart", "", "workload", "{ACROSS_NODES}")'


def _arrays_as_one(series: str) -> str:
    """Gives the tasks of a Slurm array the array's name as their `workload`. `task` keeps the series distinct."""
    return (
        f'label_replace({_copied(series, "workload", "task")}, "workload", "$1", "workload", "(slurm:[0-9]+)_[0-9]+")'
    )


def _copied(series: str, label: str, to: str) -> str:
    return f'label_replace(\n  {series},\n  "{to}", "$1", "{label}", "(.*)")'
