"""Tells whether a finding is the job's own problem or lies in something that it depends on. Alerts are routed by it."""

from enum import StrEnum
from typing import NamedTuple

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.diagnosis import evidence as e
from gpuwhy.diagnosis.evidence import Evidence
from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import SlowRank
from gpuwhy.model.cause import CLOCKS


class Scope(StrEnum):
    JOB = "job"
    """The problem is in the job's own code or limits."""
    GPU = "gpu"
    """The problem is in the GPU itself: its cooling, power, clock or links."""
    NODE = "node"
    """The problem is in a disk, a link or the RAM, which all jobs of the node use."""
    CLUSTER = "cluster"
    """The problem is in a file system or a network that the jobs of many nodes use."""
    OUTAGE = "outage"
    """Such a file system or network is seen to be broken, so no second job is needed as proof."""


class Origin(NamedTuple):
    scope: Scope
    resource: str = ""
    """This names the shared resource. One that the cluster shares has the same name on every node."""


def origin_of(finding: Finding) -> Origin:
    """Returns where the finding's problem lies: in the job, unless the cause or the evidence points elsewhere."""
    if finding.cause in CLOCKS or finding.pattern is Pattern.DEGRADED_LINK:
        return Origin(Scope.GPU)
    if finding.pattern in (Pattern.CHECKPOINT, Pattern.IO_LIMIT):
        return Origin(Scope.JOB)
    # A server has the same name on every node, which a mount point need not have.
    mounts_last = sorted(finding.evidence, key=lambda each: isinstance(each, e.RemoteWaits))
    named = (_named_by(each, finding) for each in mounts_last)
    return next(filter(None, named), Origin(Scope.JOB))


def _named_by(evidence: Evidence, finding: Finding) -> Origin | None:
    """Returns the origin that this evidence points to, or None if it points to nothing outside the job."""
    match evidence:
        case SlowRank(other):
            return origin_of(other.finding)
        case e.LostNvlinks() | e.NvlinkErrors() | e.FabricState():
            return Origin(Scope.GPU)
        case e.PortLoss() | e.PortPaused() | e.PortDown():
            return Origin(Scope.OUTAGE, "the RDMA fabric")
        case e.StuckMount(name) | e.LostServers(name):
            return Origin(Scope.OUTAGE, name)
        case e.BusiestServer(server):
            return Origin(Scope.CLUSTER, server.device)
        case e.RemoteWaits(str(mountpoint)) if _is_the_hosts(mountpoint, finding):
            return Origin(Scope.CLUSTER, mountpoint)
        case e.TcpLoss() if finding.pattern is Pattern.PACKET_LOSS:
            return Origin(Scope.CLUSTER, "the IP network")
    return _on_the_node(evidence, finding)


def _on_the_node(evidence: Evidence, finding: Finding) -> Origin | None:
    match evidence:
        case e.BusiestDisk(disk) if finding.pattern is Pattern.SLOW_DEVICE:
            return Origin(Scope.NODE, disk.device)
        case e.FullLink(device):
            return Origin(Scope.NODE, device)
        case e.Swapping(reached_limit=None):
            return Origin(Scope.NODE, "the RAM")
    return None


def _is_the_hosts(mountpoint: str, finding: Finding) -> bool:
    """Returns whether the finding's blind spots show that the host itself has this mount point.

    A path that exists only inside a container can lead somewhere else in the next container.
    """
    return any(isinstance(each, e.UnseenLatency) and each.mountpoint == mountpoint for each in finding.blind_spots)
