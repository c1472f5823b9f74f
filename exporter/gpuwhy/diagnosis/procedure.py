"""Runs the rules in order to reach each GPU's verdict. The first rule that fires decides.

`docs/procedure.md` describes the same steps for users.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from gpuwhy.diagnosis import code, support
from gpuwhy.diagnosis.case import Case, Holdup, Rank, Rule
from gpuwhy.diagnosis.causes import (
    checkpoints,
    clocks,
    collective,
    computing,
    cpu,
    file_waits,
    interconnect,
    kernels,
    memory,
    network,
    pcie,
    presence,
    serving,
    software,
    storage,
)
from gpuwhy.diagnosis.evidence import BlindSpot, Unseen
from gpuwhy.diagnosis.finding import Confidence, Finding, Verdict
from gpuwhy.diagnosis.holdups import holdups
from gpuwhy.diagnosis.stages import busiest, pipelines
from gpuwhy.model.cause import Cause
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.job import JobProfile

RULES: tuple[Rule, ...] = (
    # Does the GPU only wait for other GPUs of its job? These rules fire only once each GPU has its own verdict.
    collective.waits_for_a_slow_rank,
    collective.waits_for_a_lone_rank,
    collective.no_progress,
    interconnect.waits_for_the_fabric,
    collective.may_wait_for_a_rank,
    # Is there steady work to judge?
    presence.gpu_is_down,
    presence.no_utilization,
    presence.no_process,
    presence.warming_up,
    software.paused,
    presence.starts,
    serving.no_traffic,
    # Is the GPU itself the limit?
    clocks.runs_slow,
    serving.cache_is_full,
    serving.decodes,
    serving.queues_for_a_busy_gpu,
    kernels.memory_bound,
    kernels.small_kernels,
    kernels.fp32_math,
    kernels.fed,
    # The GPU waits. What holds up the threads that feed it? `holdups.py` has ranked their time.
    serving.front_end_is_full,
    pcie.copies,
    checkpoints.saves,
    memory.swapping,
    memory.thrashing,
    storage.blocked_on_reads,
    storage.blocked_on_writes,
    network.waits_on_tcp,
    cpu.cpu_quota,
    cpu.too_few_cores,
    cpu.crowded_cores,
    computing.main_thread_computes,
    computing.workers_compute,
    # Nothing holds the threads up. Why do they rest?
    software.nothing_to_do,
    software.light_load,
    software.unseen_waits,
    software.works_or_spins,
    serving.queues_beside_a_free_gpu,
    software.application_waits,
    presence.unseen_job,
    presence.threads_not_yet_seen,
)
_ACROSS_RANKS = RULES[: RULES.index(presence.gpu_is_down)]
_WHY_IT_WAITS = RULES[RULES.index(pcie.copies) : RULES.index(presence.unseen_job)]


def verdicts(gpus: Sequence[GpuFacts]) -> tuple[Verdict, ...]:
    """Returns a verdict for each GPU, which is judged first by itself and then beside the other GPUs of its job."""
    ranks = [Rank(each, each.host.contain("verdict", partial(_alone, each, RULES), _failed(each))) for each in gpus]
    return tuple(
        rank.facts.host.contain("verdict", partial(_beside_its_siblings, rank, ranks), rank.alone) for rank in ranks
    )


def _failed(facts: GpuFacts) -> Verdict:
    """Returns the verdict that stands in if gpuwhy itself fails while it judges this GPU."""
    finding = Finding(
        Cause.UNKNOWN, confidence=Confidence.LOW, blind_spots=(Unseen(BlindSpot.OWN_ERROR),), rule="own_error"
    )
    return Verdict(gpu=facts.gpu, busy_ratio=None, pipeline=None, finding=finding, workloads=facts.work.workloads)


def process_verdict(facts: GpuFacts) -> Verdict:
    """Judges a process without a GPU, from `Facts.of_process`. Only the rules on threads apply to it."""
    return _alone(facts, (software.paused, *_WHY_IT_WAITS, presence.process_not_seen))


def _first(rules: Iterable[Rule], case: Case) -> Finding | None:
    """Returns the finding of the first rule that fires, marked with that rule's name."""
    return next((replace(finding, rule=rule.__name__) for rule in rules if (finding := rule(case))), None)


def _alone(facts: GpuFacts, rules: Sequence[Rule]) -> Verdict:
    """Judges one GPU by these rules, without a look at its siblings."""
    pipeline = busiest(pipelines(file_waits.checked(facts, job) for job in facts.processes if _saw_the_gap(facts, job)))
    ranked = holdups(facts, pipeline) if pipeline and not facts.is_fed else []
    case = Case(facts=facts, pipeline=pipeline, holdup=next(iter(ranked), None))
    finding = _first(rules, case)
    assert finding, "the last rule always applies"
    return Verdict(
        gpu=facts.gpu,
        busy_ratio=facts.activity.busy,
        pipeline=pipeline,
        finding=code.with_code(case, support.completed(case, finding, _runners_up(case, finding, ranked[1:]))),
        serves=facts.serves,
        engine=facts.work.server.engine if facts.serves and facts.work.server else "",
        jobs=facts.jobs,
        workloads=facts.work.workloads,
        peak=facts.peak_shares,
    )


def _saw_the_gap(facts: GpuFacts, job: JobProfile) -> bool:
    """Returns whether the job's threads were watched while the GPU idled, as they must be to explain its waiting.

    Every job passes if the GPU is fed or down, since there is no waiting to explain then.
    """
    if not facts.is_up or facts.is_fed:
        return True
    return job.idle is not None and job.idle >= figures.MAJORITY * (1 - facts.busy)


def _runners_up(case: Case, finding: Finding, lesser_holdups: Iterable[Holdup]) -> Iterator[Finding | None]:
    """Yields the findings that may stand beside the deciding one, and None for each check that finds nothing."""
    facts = case.facts
    if finding.stage:
        yield from (_first(_WHY_IT_WAITS, replace(case, holdup=each)) for each in lesser_holdups)
    elif finding.wasted_ratio and not facts.is_fed:  # A low clock has won, but does not explain the waiting.
        yield _first(_WHY_IT_WAITS, case)
    if facts.is_up and finding.cause.subsystem != "none":
        yield from (clocks.low_clock(facts), serving.full_cache(facts), pcie.degraded_link(facts))


def _beside_its_siblings(rank: Rank, ranks: Sequence[Rank]) -> Verdict:
    """Returns the rank's final verdict, in which a finding across the job's ranks replaces the rank's own.

    Trouble on the links of a fed GPU is added as a runner-up, unless it is the cause.
    """
    facts = rank.facts
    if not facts.is_up or facts.activity.seconds < figures.WARM_UP_SECONDS:
        return rank.alone
    keys = facts.jobs
    siblings = [each for each in ranks if each is not rank and each.facts.is_up and keys & each.facts.jobs]
    across = _first(_ACROSS_RANKS, Case(facts=facts, ranks=(rank, *siblings)))
    finding = code.with_the_odd_rank((rank, *siblings), across) if across else rank.alone.finding
    if facts.is_fed and finding.cause is not Cause.INTERCONNECT:
        troubles = interconnect.troubles(facts, bool(siblings))
        finding = replace(
            finding, also=(*finding.also, *(Finding(Cause.INTERCONNECT, (each,), explains=0) for each in troubles))
        )
    return replace(rank.alone, finding=finding)
