"""Makes the verdicts: gates, a budget, explainers, a ranking, and then the job. See `docs/diagnosis.md`."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from gpuwhy.diagnosis import gates, ranks, support
from gpuwhy.diagnosis.budget import budget
from gpuwhy.diagnosis.causes import clocks, computing, cpu, kernels, memory, network, pcie, serving, software, storage
from gpuwhy.diagnosis.evidence import Use
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.roles import pipeline_of
from gpuwhy.diagnosis.verdict import Verdict, ranked
from gpuwhy.signals.facts import GpuFacts

# Each explainer sees one part of the budget, and nothing of what the others find.
EXPLAINERS: dict[Use, Callable[[GpuFacts, Any], Finding | None]] = {
    Use.LOW_CLOCK: clocks.runs_slow,
    Use.FED: kernels.fed,
    Use.COPYING: pcie.copies,
    Use.COMPUTING: computing.computes,
    Use.QUEUED: cpu.gets_no_cpu,
    Use.SWAPPING: memory.swapping,
    Use.THRASHING: memory.thrashing,
    Use.READING: storage.blocked_on_reads,
    Use.WRITING: storage.blocked_on_writes,
    Use.SAVING: storage.saves,
    Use.FETCHING_RESULTS: storage.may_save,
    Use.ON_TCP: network.waits_on_tcp,
    Use.FRONT_END: serving.front_end_is_full,
    Use.SERVING: serving.serves,
    **dict.fromkeys((Use.SLEEPING, Use.ON_A_LOCK, Use.ON_A_HANDOFF, Use.STOPPED), software.application_waits),
    Use.NO_WORK: software.nothing_to_do,
    **dict.fromkeys((Use.UNSEEN, Use.WORKING_OR_SPINNING, Use.UNEXPLAINED), software.cannot_tell),
    Use.UNWATCHED: gates.unwatched,
}


def verdicts(gpus: Sequence[GpuFacts], earlier: Iterable[Verdict] = ()) -> tuple[Verdict, ...]:
    """Judges each GPU by itself, and then each job from the summaries of its ranks."""
    alone = [(each, each.host.contain("verdict", partial(verdict_on, each), support.own_error(each))) for each in gpus]
    in_job = ranks.in_their_jobs(alone, {each.gpu.uuid: each for each in earlier})
    # If judging its job fails, a GPU keeps the verdict on itself.
    return tuple(facts.host.contain("verdict", judge, own) for (facts, own), judge in zip(alone, in_job, strict=True))


def verdict_on(facts: GpuFacts) -> Verdict:
    """Judges one GPU by itself, or a process without a GPU, from `Facts.of_process`."""
    pipeline = pipeline_of(facts)
    if stopped := gates.no_steady_work(facts, pipeline):
        return support.verdict(facts, pipeline, [stopped])
    findings = (EXPLAINERS[part.use](facts, part) for part in budget(facts, pipeline) if part.use in EXPLAINERS)
    return support.verdict(facts, pipeline, ranked(filter(None, findings), facts.busy))
