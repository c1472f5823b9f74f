"""What is known of the work on each GPU, beyond what its driver says."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean

from gpuwhy.config import Config, Role
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.inference import DcgmActivity, Servers
from gpuwhy.model.metric import Breakdown
from gpuwhy.model.training import JobReports
from gpuwhy.model.window import Window
from gpuwhy.model.workload import Workload, Workloads
from gpuwhy.signals.gpu_series import known_gpus
from gpuwhy.signals.identity import JobKey, job_keys
from gpuwhy.signals.inference import ServerSignals, server_signals
from gpuwhy.signals.peaks import peak_flops
from gpuwhy.signals.training import TrainingSignals, training_signals


@dataclass(frozen=True, kw_only=True)
class Work:
    role: Role
    workloads: tuple[Workload, ...] = ()
    reports: tuple[TrainingSignals, ...] = ()
    """Of the jobs that have not said that they are done."""
    server: ServerSignals | None = None
    dcgm: Breakdown
    reported_mfu: float | None = None
    mfu_problem: str | None = None

    @cached_property
    def job_keys(self) -> set[JobKey]:
        reports = [each.report for each in self.reports]
        return {key for workload in self.workloads for key in job_keys(workload, reports)}


def work_by_uuid(window: Window, config: Config) -> dict[str, Work]:
    reports = [each for each in training_signals(window, config.gpus) if each.uuid and not each.report.is_closed]
    servers, workloads = server_signals(window, config), window.latest(Workloads)
    results = {}
    for gpu in known_gpus(window):
        own = tuple(each for each in reports if each.uuid == gpu.uuid)
        on_gpu = workloads.on_gpu(gpu.uuid) if workloads else ()
        serving = [each for each in servers if any(used.uuid == gpu.uuid for used in each.gpus)]
        # Reinforcement learning runs inference engines inside a training job.
        serves = not own and (serving or any(each.engines for each in on_gpu))
        mfu, problem = _reported_mfu(gpu, own, serving, config)
        results[gpu.uuid] = Work(
            role=config.gpus.pinned_role(gpu.gpu, gpu.uuid) or (Role.INFERENCE if serves else config.gpus.role),
            workloads=on_gpu,
            reports=own,
            server=max(serving, key=lambda each: (each.usual_queue or 0, each.has_traffic))
            if serving and not own
            else None,
            dcgm=_dcgm(window, gpu.uuid),
            reported_mfu=mfu,
            mfu_problem=problem,
        )
    return results


def _dcgm(window: Window, uuid: str) -> Breakdown:
    readings = [sample.value.by_uuid.get(uuid, {}) for sample in window.samples(DcgmActivity)]
    return {signal: fmean(each[signal] for each in readings if signal in each) for signal in (readings or [{}])[-1]}


def _reported_mfu(
    gpu: Gpu, reports: tuple[TrainingSignals, ...], servers: list[ServerSignals], config: Config
) -> tuple[float | None, str | None]:
    parts = [(each.flops_per_second, each.peak_flops) for each in reports]
    if not gpu.mig_enabled:
        parts += [(each.flops_per_gpu, peak_flops(gpu.model, each.precision, config.gpus)) for each in servers]
    rated = [(flops, peak) for flops, peak in parts if flops is not None]
    shares = [(flops / peak, peak) for flops, peak in rated if peak]
    if not rated or len(shares) < len(rated):
        return None, "unknown_peak" if rated else None
    # Jobs on one GPU share its peak. Each MIG instance has its own.
    mfu = sum(share for share, _ in shares)
    if gpu.mig_enabled:
        mfu = sum(share * peak for share, peak in shares) / sum(peak for _, peak in shares)
    return (None, "above_peak") if max(mfu, *(share for share, _ in shares)) > 1 else (mfu, None)


def mfu_advice(window: Window, config: Config) -> list[str]:
    """For the log: why a job's FLOPs give no MFU."""
    reports, servers = window.latest(JobReports), window.latest(Servers)
    if not ((reports and reports.reports) or servers):
        return []
    work, advice = work_by_uuid(window, config), []
    for gpu in known_gpus(window):
        own = work[gpu.uuid]
        precision = own.reports[0].report.precision if own.reports else own.server.precision if own.server else "bf16"
        if own.mfu_problem == "unknown_peak":
            advice.append(
                f"the {precision} peak of {gpu.model} is not known, so there is no reported MFU; give its dense TFLOPS"
                f" in the config, as `gpus: {{peak_tflops: {{{gpu.model}: {{{precision}: 100}}}}}}`"
            )
        elif own.mfu_problem:
            advice.append(
                f"the FLOPs reported for GPU {gpu.gpu} are above its {precision} peak, so there is no reported MFU;"
                " count only that GPU's share of the tokens, and check flops_per_token and precision"
            )
    return advice
