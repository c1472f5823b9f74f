"""Defines the view of the machine that the audit's checks share."""

from dataclasses import dataclass
from functools import cached_property

from gpuwhy.model.gpu import Gpu
from gpuwhy.model.window import Window
from gpuwhy.model.workload import Workload, Workloads
from gpuwhy.settings.config import Config
from gpuwhy.signals.gpu_series import gpu_series
from gpuwhy.sources.host_reader import HostReader


@dataclass(frozen=True)
class Machine:
    window: Window
    config: Config
    reader: HostReader

    @cached_property
    def gpus(self) -> list[Gpu]:
        return [series.latest for series in gpu_series(self.window) if series.latest.answered]

    @property
    def jobs(self) -> list[Workload]:
        reading = self.window.latest(Workloads)
        return [each for each in reading.workloads if each.pids] if reading else []


def numbers(gpus: list[Gpu]) -> str:
    """Joins the GPUs' indexes with commas, as `nvidia-smi -i` takes them."""
    return ",".join(str(gpu.gpu) for gpu in gpus)


NO_GPU = "no GPU can be read"
