"""One window in, one verdict for each GPU out. Live, one-shot and replayed diagnoses all come through here."""

from dataclasses import replace

from gpuwhy.config import Config, Role
from gpuwhy.diagnosis import inside_gpu
from gpuwhy.diagnosis.collective import across_ranks
from gpuwhy.diagnosis.host import host_cause
from gpuwhy.diagnosis.placement import with_placement
from gpuwhy.diagnosis.rank import Rank
from gpuwhy.diagnosis.reported import with_reported_time
from gpuwhy.diagnosis.serving import has_queue, with_serving_causes
from gpuwhy.model.cause import Cause
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.job import Jobs, Wait
from gpuwhy.model.verdict import Confidence, Finding, JobSummary, Verdict
from gpuwhy.model.window import Window
from gpuwhy.signals.gpu import GpuSignals, idle_between, working_signals
from gpuwhy.signals.gpu_series import gpu_series, known_gpus, residents
from gpuwhy.signals.job import JobProfile, Usage, job_profile, job_readings
from gpuwhy.signals.pipeline import READING, WRITING, Pipeline, engagement, pipeline_of
from gpuwhy.signals.series import Series
from gpuwhy.signals.work import Work, work_by_uuid
from gpuwhy.thresholds import Thresholds

_WARM_UP_SECONDS = 2.5
# This close to the gate, a job's own variation can cross it.
_NEAR_THE_GATE = 0.02
_ACTIVITIES = {
    "reading": READING,
    "writing": WRITING,
    "reclaiming memory": (Wait.RECLAIM,),
    "waiting on the network": (Wait.SOCKET,),
    "waiting for requests": (Wait.REQUESTS,),
    "waiting on a queue or a lock": (Wait.HANDOFF, Wait.LOCK),
    "sleeping": (Wait.SLEEP,),
    "stopped": (Wait.STOPPED,),
    "waiting for something unseen": (Wait.HIDDEN, Wait.POLL),
}


def verdicts(window: Window, config: Config) -> tuple[Verdict, ...]:
    current = {series.latest.uuid: series for series in gpu_series(window) if series.latest.answered}
    gpus, work = [series.latest for series in current.values()], work_by_uuid(window, config)
    ranks = {uuid: _rank(window, config, series, work[uuid], gpus) for uuid, series in current.items()}
    results = []
    for gpu in known_gpus(window):
        if rank := ranks.get(gpu.uuid):
            finding = across_ranks(rank, [*ranks.values()], window, config.thresholds)
            results.append(rank.verdict if finding is rank.verdict.finding else replace(rank.verdict, finding=finding))
        else:
            results.append(_verdict(gpu, work[gpu.uuid], None, None, _unknown("the GPU cannot be read")))
    return tuple(results)


def _rank(window: Window, config: Config, series: Series[Gpu], work: Work, gpus: list[Gpu]) -> Rank:
    gpu, limits = series.latest, config.thresholds
    # The time before a job started says nothing about it.
    pids = set(gpu.pids)
    since_start = [sample for sample in series.samples if not pids.isdisjoint(sample.value.pids)]
    series = Series(since_start) if since_start else series
    signals = working_signals(series, config.gpus, work, gpus)
    busy = signals.utilization_ratio
    job, finding = None, _without_a_look(series, busy, work, limits)
    if finding is None:
        job, finding = _judge(window, limits, series, signals, work, residents(gpu, gpus))
        finding = with_placement(finding, gpu, work.workloads, job.pid if job else None)
    looks_busy = (busy or 0) >= limits.gpu_waiting_utilization
    verdict = _verdict(gpu, work, busy, job, finding)
    return Rank(verdict=verdict, series=series, signals=signals, work=work, looks_busy=looks_busy)


def _verdict(gpu: Gpu, work: Work, busy: float | None, job: JobSummary | None, finding: Finding) -> Verdict:
    return Verdict(
        gpu=gpu.gpu, uuid=gpu.uuid, model=gpu.model, busy_ratio=busy, job=job, finding=finding, workloads=work.workloads
    )


def job_verdict(window: Window, config: Config, pid: int) -> tuple[JobSummary | None, Finding]:
    """For a process by itself, whether or not there is a GPU."""
    job = job_profile(job_readings(window, pid), lambda start, end: None)
    pipeline = pipeline_of(job) if job else None
    if job is None or pipeline is None:
        return None, _unknown(f"process {pid} was not seen")
    return _summary(job, pipeline), host_cause(window, config.thresholds, job, pipeline, serves=False)


def _without_a_look(series: Series[Gpu], busy: float | None, work: Work, limits: Thresholds) -> Finding | None:
    """Where there is nothing to judge."""
    gpu = series.latest
    if "busy" not in gpu.observed_seconds_total:
        return _unknown("the driver gives no utilization, as under MIG")
    if gpu.processes == 0 and (busy is None or busy <= limits.idle_utilization or _had_a_process(series)):
        is_allocated = any(not each.pids for each in work.workloads)
        title = "the GPU is allocated, but no process uses it" if is_allocated else "no process uses the GPU"
        return Finding(cause=Cause.IDLE, title=title, settle_seconds=0)
    if busy is None or series.samples[-1].at - series.samples[0].at < _WARM_UP_SECONDS:
        return _unknown("warming up")
    return None


def _judge(
    window: Window, limits: Thresholds, series: Series[Gpu], signals: GpuSignals, work: Work, pids: list[int]
) -> tuple[JobSummary | None, Finding]:
    busy, serves = signals.utilization_ratio or 0, work.role is Role.INFERENCE
    job, pipeline = _most_engaged(window, series, pids)
    if busy >= limits.gpu_waiting_utilization:
        finding = inside_gpu.busy_cause(series, signals, limits)
    elif job is None or pipeline is None:
        finding = _unseen_job(window, series.latest, holds_only=busy <= limits.idle_utilization)
        finding = with_reported_time(finding, 1 - busy, work.reports)
    else:
        finding = host_cause(window, limits, job, pipeline, serves and not has_queue(work.server))
        finding = with_reported_time(_with_gpu_causes(finding, series, signals, limits), 1 - busy, work.reports)
        if busy > limits.gpu_waiting_utilization - _NEAR_THE_GATE:
            finding = replace(finding, settle_seconds=window.seconds)
    summary = _summary(job, pipeline) if job and pipeline else None
    return summary, with_serving_causes(finding, busy, work.server, limits) if serves else finding


def _with_gpu_causes(finding: Finding, series: Series[Gpu], signals: GpuSignals, limits: Thresholds) -> Finding:
    busy = signals.utilization_ratio or 0
    # A thread that waits for a copy spins or sleeps like any other.
    if finding.cause in (Cause.CPU_MAIN, Cause.APPLICATION, Cause.UNKNOWN, Cause.NO_WORK):
        finding = inside_gpu.copying(series, signals) or finding
    if signals.pcie_degraded and finding.cause is not Cause.PCIE:
        finding = replace(finding, also=(*finding.also, f"{Cause.PCIE}: the link is degraded"))
    if slowed := inside_gpu.slowed(series, signals, limits):
        if finding.cause is Cause.NONE or busy * slowed.wasted_ratio > 1 - busy:
            finding, slowed = slowed, finding
        if slowed.cause.subsystem != "none":
            finding = replace(finding, also=(*finding.also, f"{slowed.cause}: {slowed.evidence[0]}"))
    return finding


def _had_a_process(series: Series[Gpu]) -> bool:
    return any(sample.value.processes for sample in series.samples)


def _most_engaged(window: Window, series: Series[Gpu], pids: list[int]) -> tuple[JobProfile | None, Pipeline | None]:
    """Of several processes on one GPU, the one that does the most. Others only hold memory, or are its workers."""
    candidates = []
    for pid in pids if any(reading.jobs for _, reading in window.samples(Jobs)) else ():
        job = job_profile(job_readings(window, pid), lambda start, end: idle_between(series, start, end))
        if job and job.seconds >= _WARM_UP_SECONDS and (pipeline := pipeline_of(job)):
            candidates.append((job, pipeline))
    return max(
        candidates,
        key=lambda each: sum(engagement(thread.usage) * thread.presence for thread in each[0].threads),
        default=(None, None),
    )


def _unseen_job(window: Window, gpu: Gpu, holds_only: bool) -> Finding:
    latest = window.latest(Jobs)
    if latest is None:
        spot = "the job's threads; the `jobs` collector is off or failing"
    elif not gpu.pids:
        spot = "which process uses the GPU; in a container, share the host's PID namespace"
    elif {job.pid for job in latest.jobs if not job.visible} >= set(gpu.pids):
        spot = (
            f"process {gpu.pids[0]}; share the host's PID namespace, and under hidepid join the group that it exempts"
        )
    else:  # the watching has only just begun, which is no reason to drop an earlier verdict
        return replace(_unknown("warming up"), settle_seconds=window.seconds)
    cause, title = (
        (Cause.NO_WORK, "the GPU is held but not used") if holds_only else (Cause.UNKNOWN, "the job cannot be seen")
    )
    return Finding(cause=cause, title=title, confidence=Confidence.LOW, blind_spots=(spot,))


def _unknown(title: str) -> Finding:
    return Finding(cause=Cause.UNKNOWN, title=title, confidence=Confidence.LOW)


def _summary(job: JobProfile, pipeline: Pipeline) -> JobSummary:
    stages = {"main": pipeline.main} | ({"workers": pipeline.workers} if pipeline.workers else {})
    working = [thread for thread in job.threads if thread not in pipeline.spinning and thread.presence > 0.3]
    return JobSummary(
        pid=job.pid,
        name=job.name,
        workers=pipeline.workers.size if pipeline.workers else 0,
        time={name: _activities(stage.usage) for name, stage in stages.items()},
        busiest_thread_ratio=max((thread.usage.running for thread in working), default=0),
    )


def _activities(usage: Usage) -> dict[str, float]:
    shares = {"computing": usage.running, "waiting for a CPU": usage.queued}
    shares |= {name: usage.waiting(*waits) for name, waits in _ACTIVITIES.items()}
    return {
        name: round(share, 3) for name, share in sorted(shares.items(), key=lambda item: -item[1]) if share >= 0.005
    }
