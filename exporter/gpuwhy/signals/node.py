"""Every gauge and counter of the machine at one moment, apart from the verdicts."""

from dataclasses import dataclass

from gpuwhy.model.metric import Record
from gpuwhy.signals.exporter import ExporterSignals, exporter_signals
from gpuwhy.signals.facts import Facts
from gpuwhy.signals.gpu import GpuSignals, gpu_signals
from gpuwhy.signals.host import HostSignals, host_signals
from gpuwhy.signals.inference import ServerSignals
from gpuwhy.signals.latency import TargetSignals, target_signals
from gpuwhy.signals.network import (
    InterfaceSignals,
    NicSignals,
    PortSignals,
    TcpSignals,
    tcp_signals,
)
from gpuwhy.signals.storage import FilesystemSignals, StorageSignals
from gpuwhy.signals.training import TrainingSignals


@dataclass(frozen=True, kw_only=True)
class NodeSignals(Record):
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


def node_signals(facts: Facts) -> NodeSignals:
    window, host = facts.window, facts.host
    return NodeSignals(
        gpus=gpu_signals(facts),
        training=host.training,
        servers=host.servers,
        host=host_signals(window),
        storage=host.storage,
        filesystems=host.filesystems,
        interfaces=host.interfaces,
        nics=host.nics,
        tcp=tcp_signals(window),
        ports=host.ports,
        targets=target_signals(window, host.config),
        exporter=exporter_signals(window, host.config.thresholds),
        readings=tuple(filter(None, map(window.latest, window.histories))),
    )
