"""Trouble on the links that a job's collectives use."""

from dataclasses import dataclass

from gpuwhy.diagnosis.rank import Rank
from gpuwhy.model.cause import Cause
from gpuwhy.model.rdma import Ports
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.model.window import Window
from gpuwhy.signals.network import PortSignals, nic_signals, port_signals
from gpuwhy.signals.series import total
from gpuwhy.text import counted, percent
from gpuwhy.thresholds import Thresholds

# Bytes a second from which a link is taken to carry a job's collectives.
_IN_USE = 1e6


@dataclass(frozen=True)
class Trouble:
    evidence: str
    action: str
    is_on_its_path: bool = True


def finding(rank: Rank, sign: str, troubles: list[Trouble]) -> Finding:
    # Power alone is a weak sign, and measures no loss.
    is_measured = rank.cause is Cause.SMALL_KERNELS and any(each.is_on_its_path for each in troubles)
    return Finding(
        cause=Cause.INTERCONNECT,
        title="the interconnect, under a collective",
        evidence=(sign, *(each.evidence for each in troubles)),
        action=troubles[0].action,
        confidence=Confidence.MEDIUM if is_measured else Confidence.LOW,
        blind_spots=("ranks on other nodes, one of which may be slow as well",),
        wasted_ratio=rank.verdict.finding.wasted_ratio if is_measured else 0,
    )


def is_in_use(rank: Rank, window: Window) -> bool:
    return _uses_nvlink(rank) or bool(_ports_in_use(rank, window))


def troubles(rank: Rank, has_siblings: bool, window: Window, limits: Thresholds) -> list[Trouble]:
    health = rank.series.latest.health
    # With all of its links gone, the traffic to its siblings takes PCIe instead.
    needs_nvlink = _uses_nvlink(rank) or (has_siblings and health and not health.nvlinks.get("active"))
    return (_of_nvlink(rank, limits) if needs_nvlink else []) + _of_rdma(_ports_in_use(rank, window), window, limits)


def _uses_nvlink(rank: Rank) -> bool:
    return (total(rank.series.rates(lambda gpu: gpu.nvlink_bytes_total)) or 0) >= _IN_USE


def _ports_in_use(rank: Rank, window: Window) -> list[PortSignals]:
    if not any(each.usage and each.usage.pins_memory for each in rank.work.workloads):
        return []
    return [port for port in port_signals(window) if (total(port.bytes_per_second) or 0) >= _IN_USE]


def _of_nvlink(rank: Rank, limits: Thresholds) -> list[Trouble]:
    gpu, health = rank.series.latest, rank.series.latest.health
    if health is None:
        return []
    check = f"see `nvidia-smi nvlink -i {gpu.gpu} -s` and `-e`, then drain the node and reset the GPU"
    errors = total(rank.series.rates(lambda each: each.health.nvlink_errors_total if each.health else {})) or 0
    found = []
    if health.nvlinks_lost:
        found.append(Trouble(f"it has lost {counted(round(health.nvlinks_lost), 'NVLink')}", check))
    if errors >= limits.fabric_errors_per_second:
        found.append(Trouble(f"its NVLinks have {errors:,.0f} errors a second", check))
    if state := next((state for state in health.fabric_info if state in ("degraded", "failed")), None):
        found.append(Trouble(f"the NVSwitch fabric is {state}", "read the fabric manager's log"))
    return found


def _of_rdma(in_use: list[PortSignals], window: Window, limits: Thresholds) -> list[Trouble]:
    reading = window.latest(Ports)
    ports = {(port.device, port.port): port for port in (reading.ports if reading and in_use else ())}
    if not ports:
        return []
    pauses = {nic.device: nic.pause_ratio.get("receive", 0) for nic in nic_signals(window)}
    found = []
    for port in in_use:
        name = f"{port.device} port {port.port}"
        if (loss := port.loss_events_per_second or 0) >= limits.fabric_errors_per_second:
            action = f"check the cable of {name}, and on RoCE the PFC and ECN settings"
            found.append(Trouble(f"{name} has {loss:,.0f} drops or retransmissions a second", action))
        for interface in ports[port.device, port.port].interfaces:
            if (paused := pauses.get(interface, 0)) >= limits.fabric_pause:
                action = f"look for the congested link or the slow receiver behind the switch port of {interface}"
                found.append(Trouble(f"the switch pauses {name} {percent(paused)} of the time", action))
    for (device, number), each in ports.items():
        if each.link_lost:
            action = f"check the cable and switch port of {device}"
            found.append(Trouble(f"{device} port {number} has lost its link", action, is_on_its_path=False))
    return found
