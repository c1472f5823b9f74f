"""Ranks the causes in one unit: the share of the limiting threads' time. Host averages never vote."""

from dataclasses import replace

from gpuwhy.diagnosis import cpu, memory, network, storage
from gpuwhy.diagnosis.scene import Scene, Suspect
from gpuwhy.model.cause import Cause
from gpuwhy.model.job import Wait
from gpuwhy.model.verdict import Confidence, Finding
from gpuwhy.signals.pipeline import WRITING, engagement
from gpuwhy.text import percent

_NOTEWORTHY = 0.1


def rank(scene: Scene, idle: float, least: float) -> Finding | None:
    """The cause, if any takes at least `least` of the stage's time."""
    if engagement(scene.stage.usage) < least:
        return None
    hindrances, running = _hindrances(scene)
    hindrances.sort(key=lambda suspect: suspect.share, reverse=True)
    # Some computing is always needed, so a hindrance also wins if its removal would fill most of the gap.
    hindered = hindrances and hindrances[0].share >= max(least, min(running, 0.7 * idle))
    if not hindered and running < least:
        return None
    computing = [Suspect(running, cpu.computing(scene, running))] if not hindered or running >= _NOTEWORTHY else []
    winner, *others = hindrances + computing if hindered else computing + hindrances
    others = [suspect for suspect in others if suspect.share >= _NOTEWORTHY]
    others.sort(key=lambda suspect: suspect.share, reverse=True)
    finding = replace(
        winner.finding,
        also=tuple(
            f"{suspect.finding.cause}: {percent(suspect.share)} of the time"
            for suspect in others
            if suspect.finding.cause is not Cause.UNKNOWN
        ),
        ruled_out=ruled_out(scene, [winner.finding.cause, *(suspect.finding.cause for suspect in others)]),
    )
    is_close = any(suspect.share > 0.7 * winner.share for suspect in others if suspect not in computing)
    return at_most(Confidence.MEDIUM, finding) if is_close or winner.share < 0.5 * idle else finding


def _hindrances(scene: Scene) -> tuple[list[Suspect], float]:
    """What keeps the threads from running, and the share in which they do their own work."""
    usage = scene.stage.usage
    running, suspects = usage.running, []
    unseen_writes = usage.waiting(Wait.DISK) if usage.waiting(Wait.DISK) and storage.mostly_writes(scene) else 0
    writing = usage.waiting(*WRITING) + unseen_writes
    reading = usage.waiting(Wait.READ, Wait.DISK, Wait.RECLAIM) - unseen_writes

    paging = reading + usage.in_kernel
    if paging and (finding := memory.swapping(scene, paging) or memory.thrashing(scene, paging)):
        suspects.append(Suspect(paging, finding))
        running, reading = running - usage.in_kernel, 0
    for operation, share in (("read", reading + usage.waiting(Wait.REMOTE_READ)), ("write", writing)):
        if share > 0:
            suspects.append(Suspect(share, storage.blocked(scene, operation, share)))
    if share := usage.waiting(Wait.SOCKET):
        suspects.append(Suspect(share, network.waiting(scene, share)))
    if usage.queued:
        if finding := cpu.denied(scene, usage.queued):
            suspects.append(Suspect(usage.queued, finding))
        else:
            running += usage.queued
    return suspects, running


def ruled_out(scene: Scene, suspected: list[Cause]) -> tuple[str, ...]:
    """Only what could be seen can be ruled out."""
    subsystems = {cause.subsystem for cause in suspected}
    unseen = scene.stage.usage.waiting(Wait.HIDDEN, Wait.POLL) >= _NOTEWORTHY
    swap = None if Cause.SWAP in suspected else memory.swap_alibi(scene)
    seen = {"cpu": "CPU", "storage": "local storage" if unseen else "storage"} | (
        {} if unseen else {"network": "network"}
    )
    return (*filter(None, (swap,)), *(word for subsystem, word in seen.items() if subsystem not in subsystems))


def at_most(confidence: Confidence, finding: Finding) -> Finding:
    return replace(finding, confidence=max(confidence, finding.confidence, key=list(Confidence).index))
