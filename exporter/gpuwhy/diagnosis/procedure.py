"""The whole procedure: the first rule that finds something decides, and nothing overturns it afterwards."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from gpuwhy.diagnosis import figures, support
from gpuwhy.diagnosis.case import Case, Rank, Rule
from gpuwhy.diagnosis.causes import (
    clocks,
    collective,
    cpu,
    interconnect,
    kernels,
    memory,
    network,
    pcie,
    presence,
    reported,
    serving,
    software,
    storage,
)
from gpuwhy.diagnosis.finding import Finding, Verdict
from gpuwhy.diagnosis.holdups import holdups
from gpuwhy.diagnosis.stages import Pipeline, busiest_pipeline, pipeline_of
from gpuwhy.model.cause import Cause
from gpuwhy.signals.facts import GpuFacts

RULES: tuple[Rule, ...] = (
    # Does it only wait for other GPUs of its job?
    collective.waits_for_a_slow_rank,
    collective.waits_for_a_lone_rank,
    collective.no_progress,
    interconnect.waits_for_the_fabric,
    collective.may_wait_for_a_rank,
    # Is there anything to judge?
    presence.gpu_is_down,
    presence.no_utilization,
    presence.no_process,
    presence.warming_up,
    serving.no_traffic,
    # Is its clock held down, at a higher cost than that of any wait?
    clocks.heat,
    clocks.power_brake,
    clocks.power_limit,
    # If it is fed, is it used well?
    kernels.does_nothing,
    serving.cache_limits_the_batch,
    serving.decodes,
    kernels.memory_bound,
    kernels.small_kernels,
    kernels.fp32_math,
    kernels.fed,
    # It waits. Do copies or saves fill the gap?
    pcie.copies,
    reported.reported_copies,
    reported.reported_checkpoints,
    serving.polls_for_requests,
    # What holds up the threads that feed it?
    memory.swapping,
    memory.thrashing,
    storage.blocked_on_reads,
    storage.blocked_on_writes,
    network.waits_on_tcp,
    cpu.cpu_quota,
    cpu.too_few_cores,
    cpu.queued_beside_free_cores,
    cpu.crowded_cores,
    cpu.main_thread_computes,
    cpu.workers_compute,
    # No resource does. Why do they rest?
    serving.queues_beside_a_free_gpu,
    software.nothing_to_do,
    software.light_load,
    software.unseen_waits,
    software.works_or_spins,
    software.rests_without_a_gpu,
    software.application_waits,
    # The threads cannot be seen.
    presence.held_by_unseen_job,
    presence.unseen_job,
    presence.threads_not_yet_seen,
)
_ACROSS_RANKS = RULES[: RULES.index(presence.gpu_is_down)]
_ON_THREADS = RULES[RULES.index(memory.swapping) :]
_THROTTLING = RULES[RULES.index(clocks.heat) : RULES.index(kernels.does_nothing)]


def verdicts(gpus: Sequence[GpuFacts]) -> tuple[Verdict, ...]:
    """Each GPU is judged by itself, and then beside the other GPUs of its job."""
    ranks = [Rank(facts, _alone(facts, busiest_pipeline(facts.processes), RULES)) for facts in gpus]
    return tuple(_beside_its_siblings(rank, ranks) for rank in ranks)


def process_verdict(facts: GpuFacts) -> Verdict:
    """For the facts of a process by itself, which only the rules on threads apply to."""
    if pipeline := next(map(pipeline_of, facts.processes), None):
        return _alone(facts, pipeline, _ON_THREADS)
    return _alone(facts, None, (presence.process_not_seen,))


def _first(rules: Iterable[Rule], case: Case) -> Finding | None:
    return next((replace(finding, rule=rule.__name__) for rule in rules if (finding := rule(case))), None)


def _alone(facts: GpuFacts, pipeline: Pipeline | None, rules: Sequence[Rule]) -> Verdict:
    ranked = holdups(facts, pipeline) if pipeline and not facts.is_fed else []
    first, others = next(iter(ranked), None), ranked[1:]
    case = Case(facts=facts, pipeline=pipeline, holdup=first)
    throttling = _first(_THROTTLING, case) if facts.is_up else None
    is_dearer = throttling is not None and clocks.costs_most(case, throttling)
    finding = _first((rule for rule in rules if is_dearer or rule not in _THROTTLING), case)
    assert finding, "the last rule always applies"
    if finding.rule in ("gpu_is_down", "no_utilization", "no_process", "warming_up"):
        pipeline = None
    else:
        runners_up = [
            replace(found, thread_share=each.share)
            for each in others
            if each and (found := _first(_ON_THREADS, replace(case, holdup=each)))
        ]
        beside = [pcie.degraded_link(case), throttling, serving.cache_is_full(case)]
        if is_dearer and not facts.is_fed:
            runners_up, beside = [], [_first(_ON_THREADS, case)]
        finding = support.completed(case, finding, runners_up, list(filter(None, beside)))
        if pipeline and 0 < facts.limits.gpu_waiting_utilization - facts.busy < figures.NEAR_THE_GATE:
            finding = replace(finding, settle_seconds=facts.host.window_seconds)
    workloads = facts.work.workloads
    return Verdict(
        gpu=facts.gpu, busy_ratio=facts.activity.busy, pipeline=pipeline, finding=finding, workloads=workloads
    )


def _beside_its_siblings(rank: Rank, ranks: Sequence[Rank]) -> Verdict:
    facts = rank.facts
    if not facts.is_up:
        return rank.alone
    keys = facts.work.job_keys
    siblings = [each for each in ranks if each is not rank and each.facts.is_up and keys & each.facts.work.job_keys]
    finding = _first(_ACROSS_RANKS, Case(facts=facts, ranks=(rank, *siblings))) or rank.alone.finding
    if facts.is_fed and finding.cause is not Cause.INTERCONNECT:
        troubles = (Finding(Cause.INTERCONNECT, (each,)) for each in interconnect.troubles(facts, bool(siblings)))
        finding = replace(finding, also=(*finding.also, *troubles))
    return replace(rank.alone, finding=finding)
