"""Defines the incidents, which are the alerts on a lasting loss of GPU time.

An incident's labels never change, so it is sent once and resolved once. What can change while it lasts, such as the
cause, is in the annotations.
"""

from collections.abc import Iterator
from dataclasses import replace

from gpuwhy.generate.alerts import ranks
from gpuwhy.generate.alerts.losses import (
    BY_JOB,
    BY_RESOURCE,
    IS_HARDWARE,
    IS_SHARED,
    IS_SURE,
    JOB,
    RESOURCE,
    SHARED,
    WAITS_EXPLAINED,
    Losses,
    per_job,
    per_resource,
)
from gpuwhy.generate.alerts.messages import JobMessage, ResourceMessage
from gpuwhy.generate.alerts.rule import FOR_THE_OWNER, HOST, HUNG_JOB, Rule, number, with_namespace
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.settings.config import Config, Severity

HARDWARE, SHARED_RESOURCE, OWN = "GpuHardwareSlow", "GpuSharedResourceSlow", "GpuJobLosingTime"
_CHECK_THE_SERVER = "Check the server of {{ $labels.resource }}, its load, and the network path to it."
# The usual fixes for these findings address a job's owner, so the operator's alerts use these instead.
_OPERATORS_FIXES: dict[str, str] = {
    Cause.SWAP: "Find the job that has filled the RAM, and give its next run a memory limit.",
    **dict.fromkeys((Pattern.REMOTE_MOUNT, Pattern.SMALL_FILES), _CHECK_THE_SERVER),
    Pattern.PACKET_LOSS: "Find the lossy hop with `mtr`, and check the switches that these nodes share.",
    Pattern.SLOW_DEVICE: "Find what loads {{ $labels.resource }} with `pidstat -d 5 1`, and move that elsewhere.",
    **dict.fromkeys(
        (Cause.NETWORK, Pattern.REMOTE_DATA), "Spread the jobs that fill {{ $labels.resource }} over nodes."
    ),
    Cause.INTERCONNECT: "Check the cables and the switch that these nodes share, and on RoCE the PFC and ECN settings.",
}


def rules(config: Config) -> Iterator[Rule]:
    """Yields the incidents. The order matters, since a rule leaves out what earlier ones have just reported."""
    losses = Losses(config)
    hardware = ResourceMessage(config, IS_HARDWARE, {})
    shared = ResourceMessage(config, IS_SHARED, _OPERATORS_FIXES)
    yield from _for_the_operator(
        losses,
        IS_HARDWARE,
        Rule(
            name=HARDWARE,
            severity=Severity.WARNING,
            subsystem="gpu",
            conditions=(),
            summary="A node's GPUs lose time to their own hardware.",
            description=f"{hardware.setup}GPU {hardware.named('gpu')} of {HOST} lost up to {hardware.loss}."
            f" {hardware.bottleneck}",
            action=hardware.fix,
            annotations=hardware.annotations(),
        ),
    )
    yield from _for_the_operator(
        losses,
        IS_SHARED,
        Rule(
            name=SHARED_RESOURCE,
            severity=Severity.WARNING,
            subsystem="shared",
            conditions=(f"and on ({RESOURCE}) {losses.recorded(SHARED)}",),
            summary="Jobs lose time to something that they share.",
            description=f"{shared.setup}GPUs on {shared.named('instance')} lost up to {shared.loss}"
            f" to {{{{ $labels.resource }}}}. {shared.bottleneck}",
            action=shared.fix,
            annotations=shared.annotations(),
            dashboard="fleet",
        ),
    )
    yield _for_the_owner(losses)


def _for_the_operator(losses: Losses, scope: str, ticket: Rule) -> Iterator[Rule]:
    """Yields a critical and a warning rule, both made from `ticket`, for the losses that match `scope`.

    Their names differ, since kube-prometheus-stack lets a critical alert mute all warnings of the same name.
    """
    limits, hold = losses.config.thresholds, losses.config.alerts.cause_hold
    gpus, page = losses.recorded(BY_RESOURCE, scope), f"{ticket.name}Severe"
    lasting = per_resource(f"{losses.lasting(gpus)}\n  and {gpus} >= {number(limits.lasting_loss)}")
    sure = f"sum by ({RESOURCE}, gpu, scope) ({losses.share(losses.findings(scope, IS_SURE), hold)})"
    for name, severity, condition in (
        (page, Severity.CRITICAL, f"and {per_resource(sure)} >= {number(limits.severe_loss)}"),
        (ticket.name, Severity.WARNING, f"unless on ({RESOURCE}) {losses.firing(page)}"),
    ):
        opens = "\n".join((lasting, *ticket.conditions, condition))
        conditions = _incident(losses, name, RESOURCE, opens, per_resource(losses.not_yet_over(gpus)))
        yield replace(ticket, name=name, severity=severity, hold=0, conditions=(conditions,))


def _for_the_owner(losses: Losses) -> Rule:
    """Returns the incident for a job's own losses. Time lost to what has an alert of its own does not open it."""
    config, gpus, job = losses.config, losses.recorded(BY_JOB), JobMessage(losses.config)
    names = f"{SHARED_RESOURCE}(Severe)?"
    on_every_node, on_its_node = losses.firing(names, 'instance=""'), losses.firing(names)
    waits = losses.findings('cause="collective"')
    now = losses.of_the_jobs_own(
        f"\n  unless on (job, resource) {on_every_node}\n  unless on ({RESOURCE}) {on_its_node}"
        f"\n  unless on (job, workload) {losses.recorded(ranks.HUNG)}"
        f"\n  unless on (job, workload) {losses.firing(HUNG_JOB)}"
        f"\n  unless ({waits} and on (job, workload) {losses.recorded(WAITS_EXPLAINED)})"
    )
    opens = per_job(f"{losses.lasting(gpus)}\n  and {now} >= {number(config.thresholds.lasting_loss)}")
    conditions = _incident(losses, OWN, JOB, opens, per_job(losses.not_yet_over(gpus)))
    return Rule(
        name=OWN,
        severity=Severity.WARNING,
        subsystem="job",
        labels=FOR_THE_OWNER,
        conditions=(with_namespace(conditions),),
        hold=0,
        summary="A job keeps losing GPU time to its own code or limits.",
        description=job.description,
        action=job.fix,
        annotations=job.annotations(),
        dashboard="workload",
    )


def _incident(losses: Losses, name: str, labels: str, opens: str, goes_on: str) -> str:
    """Returns an expression that starts to fire when `opens` holds, and keeps firing while `goes_on` holds."""
    return f"({opens})\nor ({goes_on}\nand on ({labels}) {losses.firing(name)})"
