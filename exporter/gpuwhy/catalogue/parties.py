"""Says to whom each kind of lost time is charged. A finding is named by its pattern, or else by its cause."""

from enum import StrEnum

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.model.cause import CLOCKS, Cause


class Party(StrEnum):
    OWNER = "owner"
    """The job's code, or what it asked for, is at fault."""
    NODE = "node"
    SHARED = "shared"
    """A file server or a network that many nodes use is at fault."""
    UNCLEAR = "unclear"


SITE = (Party.NODE, Party.SHARED)
FINDINGS_OF: dict[Party, tuple[str, ...]] = {
    Party.NODE: (
        *(*CLOCKS, Cause.INTERCONNECT, Cause.CPU_CONTENTION),
        *(Pattern.DEGRADED_LINK, Pattern.SLOW_DEVICE, Pattern.HOST_MEMORY),
    ),
    Party.SHARED: (Pattern.REMOTE_MOUNT, Pattern.PACKET_LOSS),
    # A wait keeps its own name only if the rank that it waits for is not known.
    Party.UNCLEAR: (Cause.UNKNOWN, Cause.STRAGGLER, Cause.COLLECTIVE),
}
"""All other findings are the owner's."""
_PARTIES = {finding: party for party, findings in FINDINGS_OF.items() for finding in findings}


def party_of(finding: str) -> Party:
    return _PARTIES.get(finding, Party.OWNER)
