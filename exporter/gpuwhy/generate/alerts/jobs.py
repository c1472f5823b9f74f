"""Defines the alerts on jobs that hang, have a straggler or leave their GPUs unused. A job may span nodes."""

from collections.abc import Iterator

from gpuwhy.catalogue.labels import FINDINGS
from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.generate.alerts import ranks
from gpuwhy.generate.alerts.losses import IS_A_BOTTLENECK, IS_SURE, Losses
from gpuwhy.generate.alerts.messages import (
    FIX_FOR_ITS_FINDING,
    JOB_NAME,
    RANK,
    for_the_finding,
    hang_description,
    its_account,
    on_a_hang,
)
from gpuwhy.generate.alerts.rule import FOR_THE_OWNER, GPU, HUNG_JOB, SAME_GPU, Queries, Rule, with_namespace
from gpuwhy.model.cause import WAITS
from gpuwhy.settings.config import Config, Role, Severity
from gpuwhy.settings.quantities import format_duration
from gpuwhy.signals.identity import ACROSS_NODES

_UNUSED = "gpu_workload:gpuwhy_gpu_bottleneck:unused"


def records(config: Config) -> dict[str, str]:
    """Records the GPUs that a workload holds but gives no work, each with that workload's share of it."""
    query = Queries(config)
    unused = query.has_cause('cause=~"idle|no_work"')
    owned = f"max by (job, instance, gpu, uuid, workload) ({query.series('gpu_share_ratio')})"
    # Inference GPUs are left out, since a server without traffic is still doing its job.
    return {_UNUSED: f"{owned}\nand {SAME_GPU} {unused}\nunless {SAME_GPU} {query.role(Role.INFERENCE)}"}


def rules(config: Config) -> Iterator[Rule]:
    losses = Losses(config)
    return iter((_hung(losses), _straggler(losses), _unused(losses)))


def _hung(losses: Losses) -> Rule:
    """Returns the alert for a job that makes no progress, which goes on firing while any of its ranks is stalled.

    A job that can span nodes needs the proof of all its ranks. For any other, its node's verdict is that proof.
    """
    config = losses.config
    on_one_node = losses.findings('cause="hang"', IS_SURE, f'workload!~"{ACROSS_NODES}"')
    # After a restart, an exporter needs `hang_after` to see the hang again.
    lately = format_duration(config.thresholds.hang_after + 2 * config.alerts.interval)
    stalled = losses.recorded(ranks.STALLED, 'state!="gone"')
    goes_on = f"last_over_time({stalled}[{lately}]) and on (job, workload) {losses.firing(HUNG_JOB)}"
    hangs = f"group by (job, workload, user) (\n  {losses.recorded(ranks.HUNG)}\n  or {goes_on}\n)"
    return Rule(
        name=HUNG_JOB,
        severity=Severity.CRITICAL,
        subsystem="software",
        labels={"cause": "hang"},
        conditions=(
            with_namespace(
                f"{hangs}\nor group by (job, instance, workload, user) (last_over_time({on_one_node}[{lately}]))"
            ),
        ),
        hold=config.alerts.fault_hold,
        summary="A job holds its GPUs and makes no progress.",
        description=hang_description(),
        action="`gpuwhy job ID --prometheus URL`, or `gpuwhy diagnose` on the node, shows where the ranks stand."
        " If they are stuck, restart the job from its last checkpoint.",
        annotations=on_a_hang(config),
        dashboard="workload",
    )


def _straggler(losses: Losses) -> Rule:
    """Returns the alert for the slow rank that a job waits for, labelled with the cause that costs that rank most."""
    own = losses.findings(IS_A_BOTTLENECK, f'cause!~"{"|".join(WAITS)}"')
    culprit = losses.recorded(ranks.CULPRIT, 'situation="slow_rank"')
    gpu = "job, instance, gpu, workload"
    by_cause = f"sum by ({gpu}, uuid, cause, subsystem, rank) ({own}\n  * on ({gpu}) group_left (rank) {culprit})"
    return Rule(
        name="GpuJobStraggler",
        severity=Severity.WARNING,
        subsystem=None,
        conditions=(f"topk by ({gpu}) (1, {by_cause})",),
        hold=losses.config.alerts.cause_hold,
        summary="One rank holds up a whole job.",
        description=f"The ranks of {{{{ $labels.workload }}}} wait for {RANK.replace('.Labels', '$labels')},"
        " which is held back by {{ $labels.cause }}.",
        action=f"{FIX_FOR_ITS_FINDING} `gpuwhy diagnose` on the node gives the evidence.",
        dashboard="workload",
    )


def _unused(query: Queries) -> Rule:
    """Returns the alert for a GPU that its job leaves unused. Its action is the fix for the GPU's present verdict."""
    config, gpus = query.config, query.recorded(_UNUSED)
    # Nodes are scraped at different moments, so a GPU stays for one more interval while others of its job remain.
    earlier = f"{gpus} offset {format_duration(config.alerts.interval)}"
    verdict = query.series("gpu_verdict_info", "instance=%q", "gpu=%q")
    fixes = {each: FINDINGS[each].fix for each in (Pattern.ALLOCATED, Pattern.PAUSED, Pattern.SHM_FULL)}
    fix = for_the_finding(fixes | {"no_work": "See whether the job is done or waits for input, and end it if it is."})
    return Rule(
        name="GpuAllocatedIdle",
        severity=Severity.WARNING,
        subsystem="software",
        labels=FOR_THE_OWNER,
        conditions=(with_namespace(query.with_user(f"({gpus} or ({earlier} and on (job, workload) {gpus}))")),),
        hold=config.alerts.idle_hold,
        summary="A GPU is taken but not used.",
        description=f"{JOB_NAME} has held {GPU} for over {format_duration(config.alerts.idle_hold)} without using it.",
        action=f"{{{{ with printf `{verdict}` $labels.instance $labels.gpu | query }}}}{{{{ with first . }}}}{fix}"
        "{{ end }}{{ end }}",
        annotations=its_account(config),
        dashboard="workload",
    )
