"""Defines what an account keeps of each rank, and the verdict on all ranks together. Times are Unix seconds."""

from dataclasses import dataclass
from enum import StrEnum


class StallState(StrEnum):
    WAITING = "waiting"
    """It is in a collective."""
    IDLE = "idle"
    """Neither its GPU nor its threads do anything."""
    BLOCKED = "blocked"
    """The same, but it may be in a collective on the CPU, which only stacks would show."""
    STOPPED = "stopped"
    """A signal, a debugger or the freezer has stopped it."""
    GONE = "gone"
    """Its process has left the GPU."""


class Situation(StrEnum):
    NONE = "none"
    SLOW_RANK = "slow_rank"
    LONE_RANK = "lone_rank"
    """One rank works while the others stand at a barrier."""
    STUCK_RANK = "stuck_rank"
    DEAD_RANK = "dead_rank"
    ALL_STUCK = "all_stuck"
    MAY_HANG = "may_hang"
    """No rank that is seen makes progress, but for too short a time, or some are not seen."""
    INTERCONNECT = "interconnect"
    ALL_SLOW = "all_slow"
    """All ranks wait in collectives, and none is at fault."""
    UNEVEN = "uneven"
    """Only some ranks wait, and none is at fault, as with the stages of a pipeline."""


HANGS = (Situation.STUCK_RANK, Situation.DEAD_RANK, Situation.ALL_STUCK)


class RankPart(StrEnum):
    """Names the sums of seconds that are kept for a rank. Over `JUDGED`, each gives a field of `RankSummary`."""

    JUDGED = "judged"
    OWN = "own"
    LOST = "lost"
    STANDSTILL = "standstill"
    WORK = "work"
    LINKS = "links"


@dataclass(kw_only=True)
class Stall:
    """Describes a stretch without progress that has lasted for `hang_after` or longer."""

    state: str
    shows_a_hang: bool = False
    start: float
    end: float
    hang_after: float = 0
    place: str = ""
    """Says in words where the rank stood in its code, if its stacks were sampled."""
    line: str = ""
    """Is a checksum of that, which can go into metrics."""


@dataclass(kw_only=True)
class RankPlace:
    node: str = ""
    gpu: int
    rank: int | None = None
    pid: int | None = None


@dataclass(kw_only=True)
class Rank(RankPlace):
    world_size: int | None = None
    last_seen: float = 0
    is_gone: bool = False
    stall: Stall | None = None
    """Is the last one, which may be over."""


@dataclass(kw_only=True)
class JobVerdict:
    """Holds the situation that cost a job across nodes the most time, or else its hang."""

    situation: str
    culprit: RankPlace | None = None
    since: float | None = None
    """The situation began at about this time. It is None if it was there from the start."""
    waiting: int = 0
    """This many ranks waited."""
    ranks_seen: int
    ranks: int
    """Is higher than `ranks_seen` if a node did not tell its part, which makes the verdict uncertain."""

    @property
    def is_uncertain(self) -> bool:
        return self.ranks_seen < self.ranks
