"""Defines the result of `gpuwhy job`, `gpuwhy jobs` and `gpuwhy run`. Its fields are their JSON."""

from collections.abc import Set
from dataclasses import dataclass, field
from enum import StrEnum

from gpuwhy.model.account import Account, Part

# A GPU rests for a moment in most jobs, so it is listed as idle only after this long.
IDLE_FROM_SECONDS = 30


class Question(StrEnum):
    JOB = "job"
    USER = "user"
    GROUP = "group"
    NODE = "node"
    FIX = "fix"
    IDLE = "idle"
    SLOWER = "slower"


RANKINGS = (Question.USER, Question.GROUP, Question.NODE, Question.FIX)


@dataclass(kw_only=True)
class JobLoss:
    id: str
    user: str
    seconds: float


@dataclass(kw_only=True)
class Standing(Part):
    """Holds one row of a ranking. A rank's wait for another counts as the finding of the rank that it waited for."""

    jobs: int = 0
    charged_to: dict[str, float] = field(default_factory=dict)
    """Splits the lost seconds by `Party`."""
    findings: dict[str, float] = field(default_factory=dict)
    """Splits them by pattern, or by cause where there is none."""
    waited_seconds: float = 0
    costliest_jobs: list[JobLoss] = field(default_factory=list)
    """Only a fix has these, and the next two."""
    title: str = ""
    action: str = ""


@dataclass(kw_only=True)
class IdleGpu:
    node: str
    gpu: int
    since: float
    id: str
    user: str = ""
    name: str = ""
    group: str = ""


@dataclass(kw_only=True)
class Answer:
    jobs: list[Account]
    total: int = 0
    """Counts the jobs that matched, of which `jobs` may hold only the first few."""
    users: list[Standing] = field(default_factory=list)
    groups: list[Standing] = field(default_factory=list)
    nodes: list[Standing] = field(default_factory=list)
    fixes: list[Standing] = field(default_factory=list)
    totals: Standing | None = None
    """Each ranking splits these, or a part of them."""
    idle: list[IdleGpu] = field(default_factory=list)
    slower: list[Account] = field(default_factory=list)
    since: float | None = None
    """The records that were searched cover the time from here to `until`. It is None if there are none."""
    until: float | None = None
    notes: list[str] = field(default_factory=list)
    looked_in: str = ""
    """Says in words where the jobs were looked for, for the message that none was found."""


def for_json(asks: Set[Question]) -> frozenset[Question]:
    """In JSON, the ranking of users has always come with the list of jobs, so scripts may rely on that."""
    return frozenset({*asks, Question.JOB} if Question.USER in asks else asks)
