"""Gathers what is known of the work on each GPU, beyond what its driver says."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.inference import DcgmActivity
from gpuwhy.model.metric import Breakdown
from gpuwhy.model.window import Window
from gpuwhy.model.workload import Workload, Workloads
from gpuwhy.settings.config import Config, Role
from gpuwhy.signals.inference import ServerSignals
from gpuwhy.signals.peaks import peak_flops
from gpuwhy.signals.training import TrainingSignals


@dataclass(frozen=True, kw_only=True)
class Work:
    role: Role
    workloads: tuple[Workload, ...] = ()
    reports: tuple[TrainingSignals, ...] = ()
    """These are the reports of the jobs that have not said that they are done."""
    server: ServerSignals | None = None
    """This is the GPU's inference server with the longest queue. It is None while a training job reports."""
    dcgm: Breakdown
    reported_mfu: float | None = None
    mfu_problem: str | None = None

    def settings_of(self, pid: int) -> dict[str, str]:
        """Returns what the process's environment and its probe say of how it is set up."""
        own = (it for each in self.workloads for it in each.members if it.pid == pid)
        variables = {name: str(number) for each in own for name, number in each.variables.items()}
        return variables | {k: v for it in self.reports if it.report.pid == pid for k, v in it.report.settings.items()}

    @property
    def launches(self) -> dict[int, str]:
        """Returns the launch that each rank reports, by pid, in the form of `GpuProcess.launch`."""
        return {each.report.pid: f"ranks {each.report.launch}" for each in self.reports if each.report.launch}


def work_on(
    gpu: Gpu, window: Window, config: Config, training: Iterable[TrainingSignals], servers: Iterable[ServerSignals]
) -> Work:
    reports = _live_reports(gpu, training, longest_silence=min(window.seconds, config.thresholds.hang_after))
    serving = [each for each in servers if any(used.uuid == gpu.uuid for used in each.gpus)]
    reading = window.latest(Workloads)
    workloads = reading.on_gpu(gpu.uuid) if reading else ()
    # Reinforcement learning runs inference engines inside a training job.
    serves = not reports and (serving or any(each.engines for each in workloads))
    busiest = max(serving, key=lambda each: (each.usual_queue or 0, each.has_traffic), default=None)
    mfu, problem = _reported_mfu(gpu, reports, serving, config)
    return Work(
        role=config.gpus.pinned_role(gpu.gpu, gpu.uuid) or (Role.INFERENCE if serves else config.gpus.role),
        workloads=workloads,
        reports=reports,
        server=None if reports else busiest,
        dcgm=_dcgm(window, gpu.uuid),
        reported_mfu=mfu,
        mfu_problem=problem,
    )


def _live_reports(gpu: Gpu, training: Iterable[TrainingSignals], longest_silence: float) -> tuple[TrainingSignals, ...]:
    """Returns the reports of the jobs that still train on the GPU, with a job's own before a probe's."""

    def is_a_silent_probe(each: TrainingSignals) -> bool:
        # Nobody tells the probe when training is over, so its silence is no sign of a hang.
        return each.report.is_probe and (each.is_stalled or each.report.silent_seconds >= longest_silence)

    on_it = [each for each in training if each.uuid and each.uuid == gpu.uuid and not each.report.is_closed]
    live = [each for each in on_it if not is_a_silent_probe(each)]
    return tuple(sorted(live, key=lambda each: each.report.is_probe))


def _dcgm(window: Window, uuid: str) -> Breakdown:
    """Returns the window's mean of each signal that dcgm-exporter's newest reading has for the GPU."""
    readings = [sample.value.by_uuid.get(uuid, {}) for sample in window.samples(DcgmActivity)]
    return {signal: fmean(each[signal] for each in readings if signal in each) for signal in (readings or [{}])[-1]}


def _reported_mfu(
    gpu: Gpu, reports: tuple[TrainingSignals, ...], servers: list[ServerSignals], config: Config
) -> tuple[float | None, str | None]:
    """Returns the MFU from reported FLOPs, and the problem that prevents one: `unknown_peak` or `above_peak`."""
    parts = [(each.flops_per_second, each.peak_flops) for each in reports]
    if not gpu.mig_enabled:
        parts += [(each.flops_per_gpu, peak_flops(gpu.model, each.precision, config.gpus)) for each in servers]
    reported = [(flops, peak) for flops, peak in parts if flops is not None]
    shares = [(flops / peak, peak) for flops, peak in reported if peak]
    if not reported:
        return None, None
    if len(shares) < len(reported):
        return None, "unknown_peak"
    if gpu.mig_enabled:  # Each instance has a peak of its own.
        mfu = sum(share * peak for share, peak in shares) / sum(peak for _, peak in shares)
    else:  # The jobs share the GPU's peak.
        mfu = sum(share for share, _ in shares)
    return (None, "above_peak") if max(mfu, *(share for share, _ in shares)) > 1 else (mfu, None)
