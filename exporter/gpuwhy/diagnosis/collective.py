"""A GPU that waits for other ranks looks busy. Whether for a sibling or for the fabric is told apart here."""

from collections.abc import Sequence
from dataclasses import replace

from gpuwhy.diagnosis.scene import counted, percent
from gpuwhy.model.gpu import Gpu
from gpuwhy.model.rdma import Ports
from gpuwhy.model.verdict import Cause, Confidence, Finding, Verdict
from gpuwhy.model.window import Window
from gpuwhy.signals.gpu import activity
from gpuwhy.signals.network import nic_signals, port_signals
from gpuwhy.signals.series import Series, share, total
from gpuwhy.thresholds import Thresholds

# Bytes a second from which a link is taken to carry a job's collectives.
_IN_USE = 1e6
# A GPU that only spins in a collective draws little more than one that idles.
_SPINNING_POWER = 0.3


def with_collective_causes(
    verdict: Verdict, others: Sequence[Verdict], series: Series[Gpu], window: Window, limits: Thresholds
) -> Verdict:
    """`others` are the verdicts on all GPUs, each by itself."""
    finding, busy = verdict.finding, verdict.busy_ratio
    if busy is None or busy < limits.gpu_waiting_utilization:
        return verdict
    uses_rdma = _uses_rdma(verdict)
    troubles = _nvlink_troubles(series, limits) + (_rdma_troubles(window, limits) if uses_rdma is not False else [])
    sign = _sign_of_waiting(verdict, series)
    jobs = {each.job_key for each in verdict.workloads} - {None}
    siblings = [each for each in others if each is not verdict and jobs & {one.job_key for one in each.workloads}]
    slowest = max(
        (each for each in siblings if _holds_up(each, limits)), key=lambda each: each.lost_ratio, default=None
    )
    # Power alone is a weak sign, and measures no loss.
    confidence = Confidence.MEDIUM if finding.cause is Cause.SMALL_KERNELS else Confidence.LOW

    if sign and slowest:
        finding = Finding(
            cause=Cause.STRAGGLER,
            title=f"it waits for GPU {slowest.gpu} of the same job",
            evidence=(sign, f"GPU {slowest.gpu} loses {percent(slowest.lost_ratio)} to {slowest.finding.title}"),
            action=f"mend GPU {slowest.gpu} first: {slowest.finding.action}",
            confidence=confidence,
            wasted_ratio=min(finding.wasted_ratio, slowest.lost_ratio),
        )
    elif sign and troubles:
        finding = Finding(
            cause=Cause.INTERCONNECT,
            title="the interconnect, under a collective",
            evidence=(sign, *(evidence for evidence, _ in troubles)),
            action=troubles[0][1],
            confidence=confidence,
            blind_spots=("ranks on other nodes, one of which may be slow as well",),
            wasted_ratio=finding.wasted_ratio,
        )
        return replace(verdict, finding=finding)
    elif finding.cause is Cause.SMALL_KERNELS and _communicates(series, window, uses_rdma):
        finding = replace(
            finding,
            cause=Cause.UNKNOWN,
            title="it either runs small kernels or waits for another rank",
            action="compare the ranks on all nodes; torch.profiler shows the time in NCCL kernels",
            confidence=Confidence.LOW,
            wasted_ratio=0,
        )
    also = tuple(f"{Cause.INTERCONNECT}: {evidence}" for evidence, _ in troubles)
    return replace(verdict, finding=replace(finding, also=finding.also + also))


def _sign_of_waiting(verdict: Verdict, series: Series[Gpu]) -> str | None:
    busy = f"it looks {percent(verdict.busy_ratio or 0)} busy"
    sm = activity(series, "sm")
    if verdict.finding.cause is Cause.SMALL_KERNELS:
        return f"{busy}, but its SMs work {percent(sm or 0)} of the time"
    draws = [share(sample.value.power_watts, sample.value.power_limit_watts) for sample in series.samples]
    highest = max(filter(None, draws), default=1)
    if verdict.finding.cause is Cause.NONE and not sm and highest < _SPINNING_POWER:
        return f"{busy}, but draws at most {percent(highest)} of its power limit"
    return None


def _holds_up(sibling: Verdict, limits: Thresholds) -> bool:
    cause = sibling.finding.cause
    waits = sibling.busy_ratio is not None and sibling.busy_ratio < limits.gpu_waiting_utilization
    return cause in (Cause.THERMAL, Cause.POWER) or (waits and cause.subsystem != "none")


def _uses_rdma(verdict: Verdict) -> bool | None:
    answers = {each.usage.pins_memory if each.usage else None for each in verdict.workloads if each.pids}
    return True if True in answers else False if answers == {False} else None


def _nvlink_rate(series: Series[Gpu]) -> float:
    return total(series.rates(lambda gpu: gpu.nvlink_bytes_total)) or 0


def _communicates(series: Series[Gpu], window: Window, uses_rdma: bool | None) -> bool:
    over_rdma = uses_rdma and any((total(port.bytes_per_second) or 0) >= _IN_USE for port in port_signals(window))
    return bool(over_rdma) or _nvlink_rate(series) >= _IN_USE


def _nvlink_troubles(series: Series[Gpu], limits: Thresholds) -> list[tuple[str, str]]:
    """Evidence and action."""
    gpu, health = series.latest, series.latest.health
    # With all of its links gone, a GPU's traffic takes PCIe instead.
    if health is None or (_nvlink_rate(series) < _IN_USE and health.nvlinks.get("active")):
        return []
    check = f"see `nvidia-smi nvlink -i {gpu.gpu} -s` and `-e`, then drain the node and reset the GPU"
    errors = total(series.rates(lambda each: each.health.nvlink_errors_total if each.health else {})) or 0
    troubles = []
    if health.nvlinks_lost:
        troubles.append((f"it has lost {counted(round(health.nvlinks_lost), 'NVLink')}", check))
    if errors >= limits.fabric_errors_per_second:
        troubles.append((f"its NVLinks have {errors:,.0f} errors a second", check))
    if state := next((state for state in health.fabric_info if state in ("degraded", "failed")), None):
        troubles.append((f"the NVSwitch fabric is {state}", "read the fabric manager's log"))
    return troubles


def _rdma_troubles(window: Window, limits: Thresholds) -> list[tuple[str, str]]:
    reading = window.latest(Ports)
    ports = {(port.device, port.port): port for port in (reading.ports if reading else ())}
    pauses = {nic.device: nic.pause_ratio.get("receive", 0) for nic in nic_signals(window)}
    in_use = [port for port in port_signals(window) if (total(port.bytes_per_second) or 0) >= _IN_USE]
    troubles = []
    for port in in_use:
        name, kind = f"{port.device} port {port.port}", ports[port.device, port.port].type
        if (loss := port.loss_events_per_second or 0) >= limits.fabric_errors_per_second:
            action = f"check the cable of {name}, and on RoCE the PFC and ECN settings"
            troubles.append((f"{name} has {loss:,.0f} drops or retransmissions a second", action))
        if kind and (paused := pauses.get(kind.netdev, 0)) >= limits.fabric_pause:
            action = f"look for the congested link or the slow receiver behind the switch port of {kind.netdev}"
            troubles.append((f"the switch pauses {name} {percent(paused)} of the time", action))
    for (device, number), each in ports.items():
        if each.link_lost and in_use:
            troubles.append(
                (f"{device} port {number} has lost its link", f"check the cable and switch port of {device}")
            )
    return troubles
