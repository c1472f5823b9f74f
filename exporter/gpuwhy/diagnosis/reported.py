"""What the job says of its own time. It is measured on the host, so it supports a verdict but seldom makes one."""

from collections.abc import Sequence
from dataclasses import replace

from gpuwhy.model.cause import Cause
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.training import TrainingSignals
from gpuwhy.text import percent

_DOINGS = {"data_wait": "waiting for data", "copy": "copying to the GPU", "checkpoint": "saving checkpoints"}
_SUPPORTS = {
    "data_wait": {cause for cause in Cause if cause.subsystem in ("cpu", "memory")}
    | {Cause.STORAGE_READ, Cause.NETWORK},
    "copy": {Cause.PCIE},
    "checkpoint": {Cause.STORAGE_WRITE},
}
_IF_NOTHING_ELSE = {
    "copy": Finding(
        cause=Cause.PCIE,
        title="copies to the GPU",
        action="overlap the copies with pinned memory (pin_memory=True, non_blocking=True)",
    ),
    "checkpoint": Finding(
        cause=Cause.STORAGE_WRITE,
        title="checkpoints",
        action="save checkpoints asynchronously (torch.distributed.checkpoint.async_save) or less often",
    ),
}


def with_reported_time(finding: Finding, idle: float, reports: Sequence[TrainingSignals]) -> Finding:
    shares = [(share, phase) for each in reports for phase, share in each.phase_ratio.items()]
    share, phase = max(shares, default=(0, ""))
    if share < max(0.5 * idle, 0.02) or finding.cause in (Cause.NONE, Cause.NO_WORK):
        return finding
    evidence = f"the job reports {percent(share)} of its time {_DOINGS[phase]}"
    if finding.cause in _SUPPORTS[phase]:
        raised = Confidence.MEDIUM if finding.confidence is Confidence.LOW else Confidence.HIGH
        return replace(finding, evidence=(*finding.evidence, evidence), confidence=raised)
    if phase in _IF_NOTHING_ELSE and finding.cause in (Cause.UNKNOWN, Cause.APPLICATION, Cause.CPU_MAIN):
        return replace(_IF_NOTHING_ELSE[phase], evidence=(evidence,), confidence=Confidence.MEDIUM)
    return replace(finding, evidence=(*finding.evidence, evidence))
