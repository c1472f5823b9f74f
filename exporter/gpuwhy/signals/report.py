"""Everything that is known about the machine at one moment."""

from dataclasses import dataclass

from gpuwhy.config import Config
from gpuwhy.model.metric import Record
from gpuwhy.model.window import Window
from gpuwhy.signals.exporter import ExporterSignals, exporter_signals
from gpuwhy.signals.gpu import GpuSignals, gpu_signals
from gpuwhy.signals.host import HostSignals, host_signals
from gpuwhy.signals.inference import ServerSignals, server_signals
from gpuwhy.signals.latency import TargetSignals, target_signals
from gpuwhy.signals.network import (
    InterfaceSignals,
    NicSignals,
    PortSignals,
    TcpSignals,
    interface_signals,
    nic_signals,
    port_signals,
    tcp_signals,
)
from gpuwhy.signals.storage import FilesystemSignals, StorageSignals, filesystem_signals, storage_signals
from gpuwhy.signals.training import TrainingSignals, training_signals


@dataclass(frozen=True, kw_only=True)
class Report(Record):
    gpus: tuple[GpuSignals, ...]
    training: tuple[TrainingSignals, ...]
    servers: tuple[ServerSignals, ...]
    host: HostSignals
    storage: tuple[StorageSignals, ...]
    filesystems: tuple[FilesystemSignals, ...]
    interfaces: tuple[InterfaceSignals, ...]
    nics: tuple[NicSignals, ...]
    tcp: TcpSignals
    ports: tuple[PortSignals, ...]
    targets: tuple[TargetSignals, ...]
    exporter: ExporterSignals
    readings: tuple[Record, ...]
    """The newest raw reading of each source that answers."""


def evaluate(window: Window, config: Config) -> Report:
    return Report(
        gpus=gpu_signals(window, config),
        training=training_signals(window, config.gpus),
        servers=server_signals(window, config),
        host=host_signals(window),
        storage=storage_signals(window),
        filesystems=filesystem_signals(window),
        interfaces=interface_signals(window),
        nics=nic_signals(window),
        tcp=tcp_signals(window),
        ports=port_signals(window),
        targets=target_signals(window, config),
        exporter=exporter_signals(window, config.thresholds),
        readings=tuple(filter(None, map(window.latest, window.histories))),
    )
