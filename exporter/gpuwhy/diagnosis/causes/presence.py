"""Handles the cases without steady work to judge: the GPU or its job is absent, unseen or still starting."""

import math
from dataclasses import replace

from gpuwhy.diagnosis.case import Case
from gpuwhy.diagnosis.evidence import (
    BlindSpot,
    BlockedProcess,
    Evidence,
    HiddenProcess,
    NoStepsYet,
    Unseen,
    UnwatchedProcesses,
)
from gpuwhy.diagnosis.finding import Confidence, Finding
from gpuwhy.diagnosis.stages import BLOCKED, LOADER_NAME, MPS_DAEMON, engagement
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern
from gpuwhy.signals import figures
from gpuwhy.signals.facts import GpuFacts
from gpuwhy.signals.gpu_series import residents

_UNKNOWN = Finding(Cause.UNKNOWN, confidence=Confidence.LOW)


def gpu_is_down(case: Case) -> Finding | None:
    """Gives `unknown` if the GPU cannot be read."""
    return None if case.facts.is_up else _UNKNOWN


def no_utilization(case: Case) -> Finding | None:
    """Gives `unknown` if the driver reports no busy time for the GPU, as under MIG."""
    return None if "busy" in case.facts.gpu.observed_seconds_total else _UNKNOWN


def no_process(case: Case) -> Finding | None:
    """Gives `idle` if the driver lists no process on the GPU, with the pattern `allocated` if a job has been given it.

    It does not fire if the GPU is busy and listed no process in the judged time, since the process may be invisible.
    """
    facts = case.facts
    if facts.gpu.processes != 0:
        return None
    had_a_process = any(gpu.processes for _, gpu in facts.activity.series.samples)
    if facts.busy > facts.limits.idle_utilization and not had_a_process:
        return None
    is_allocated = any(not each.pids for each in facts.work.workloads)
    return Finding(Cause.IDLE, pattern=Pattern.ALLOCATED if is_allocated else None, settle_seconds=0)


def warming_up(case: Case) -> Finding | None:
    """Gives `unknown` until the readings give a busy share and cover `WARM_UP_SECONDS`."""
    activity = case.facts.activity
    return _too_early(case.facts) if activity.busy is None or activity.seconds < figures.WARM_UP_SECONDS else None


def unseen_job(case: Case) -> Finding | None:
    """Fires if the job's threads cannot be seen at all, and names the reason as a blind spot.

    The cause is `no_work` if the GPU is unused, and otherwise `unknown`.
    """
    if not (spot := _why_unseen(case.facts)):
        return None
    cause = Cause.NO_WORK if case.facts.is_unused else Cause.UNKNOWN
    return Finding(cause, confidence=Confidence.LOW, blind_spots=(spot,))


def threads_not_yet_seen(case: Case) -> Finding:
    """Gives `unknown` for a waiting GPU whose threads have not been watched for long enough. It always fires.

    That is no reason to drop an earlier verdict, so this finding must last a whole window to replace one.
    """
    return replace(_too_early(case.facts), settle_seconds=case.facts.host.window_seconds)


def _too_early(facts: GpuFacts) -> Finding:
    """Returns an `unknown` that leaves the last window unbooked, so that the first real verdict gets that time."""
    return replace(_UNKNOWN, open_since=facts.host.now - facts.host.window_seconds)


def _why_unseen(facts: GpuFacts) -> Evidence | None:
    """Returns the reason why none of the GPU's processes can be watched, or None if one of them can."""
    watched, pids = facts.host.watched, facts.gpu.pids
    if watched is None:
        return Unseen(BlindSpot.THREADS)
    if not pids:
        return Unseen(BlindSpot.PROCESS_LIST)
    daemons = {job.pid for job in facts.processes if job.name == MPS_DAEMON}
    if not (clients := [pid for pid in pids if pid not in daemons]):
        return Unseen(BlindSpot.MPS_CLIENTS)
    at_home = residents(facts.gpu, facts.host.gpus)
    clients = [pid for pid in clients if pid in at_home] or clients
    unseen = {*(job.pid for job in watched.jobs if not job.visible), *watched.blocked, *watched.unwatched}
    if not unseen.issuperset(clients):
        return None
    return next((BlockedProcess(pid) for pid in clients if pid in watched.blocked), HiddenProcess(clients[0]))


def blind_spots(facts: GpuFacts) -> tuple[Evidence, ...]:
    """Returns evidence on those of the GPU's processes whose threads are not being read."""
    if not (watched := facts.host.watched):
        return ()
    blocked = [BlockedProcess(pid) for pid in watched.blocked if pid in facts.gpu.pids]
    unwatched = len(set(watched.unwatched).intersection(facts.gpu.pids))
    return (*blocked[:1], *([UnwatchedProcesses(unwatched, len(facts.gpu.pids))] if unwatched else []))


def process_not_seen(case: Case) -> Finding:
    """Gives `unknown` for a process that is judged by itself, if no rule on its threads has fired."""
    return _UNKNOWN


def starts(case: Case) -> Finding | None:
    """Gives `starting` if a new job has not yet begun steady work but is active.

    It is active if it has recently arrived, taken more VRAM or run kernels, or if its threads are at work. A job that
    merely holds the GPU is left to the later rules.
    """
    facts, course = case.facts, case.facts.course
    if not course or (seconds := facts.start_up_seconds) is None or _has_begun(case, seconds):
        return None
    has_just_stirred = course.until - course.stirred_at <= facts.proof_seconds
    if not has_just_stirred and not _is_preparing(case):
        return None
    evidence: tuple[Evidence, ...] = (NoStepsYet(seconds), *([case.holdup.evidence] if case.holdup else []))
    # A job that was there before gpuwhy looked may have taken steps already.
    confidence = Confidence.HIGH if course.was_seen_to_come else Confidence.MEDIUM
    # The time since the first kernels stays unbooked, since they may turn out to be steps. If they began as soon as the
    # job came, it may have had no start-up on the GPU at all.
    open_since = -math.inf if course.first_work_at == course.came_at else course.first_work_at
    return Finding(Cause.STARTING, evidence, confidence, open_since=open_since)


def _has_begun(case: Case, seconds: float) -> bool:
    """Returns whether the job already serves or runs its training loop, however rarely its GPU gets any work.

    `seconds` is the time since the job came to the GPU.
    """
    facts, holdup = case.facts, case.holdup
    if facts.work.server or (case.pipeline and case.pipeline.awaits_requests):
        return True
    waits_for_batches = holdup and any(thread.name == LOADER_NAME for thread in holdup.stage.threads)
    has_stepped = any(each.steps_total > 1 for each in facts.work.reports)
    # The first batch is slow in any job. Once the GPU has more to do, the course sees its steps by itself.
    return bool(waits_for_batches or has_stepped) and seconds > facts.proof_seconds and facts.is_unused


def _is_preparing(case: Case) -> bool:
    """Returns whether the job's threads are at work, as they are while they import, load or compile.

    For a server only blocked time counts, since one that is ready may poll for requests on a whole core.
    """
    if not (pipeline := case.pipeline):
        return False
    usages = [stage.usage for stage in (pipeline.main, pipeline.workers) if stage]
    at_work = (usage.waiting(*BLOCKED) if case.facts.serves else engagement(usage) for usage in usages)
    return max(at_work) >= figures.LASTING
