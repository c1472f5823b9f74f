"""Defines a query for accounts, and sorts the accounts that match it."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gpuwhy.history.sums import with_arrays_summed
from gpuwhy.model.account import Account
from gpuwhy.model.answer import RANKINGS, Answer, Question

USUAL_LIMIT, HIGHEST_LIMIT = 200, 1000
ORDERS: dict[str, Callable[[Account], float]] = {
    "lost": lambda each: each.lost,
    "recent": lambda each: each.last_seen,
    "held": lambda each: each.held_seconds,
    "share": lambda each: each.lost_ratio,
}


@dataclass(frozen=True, kw_only=True)
class Query:
    id: str | None = None
    """This is a job's id, Slurm's own number for it, an array's id or a workload's name. None asks for a list."""
    at: float | None = None
    """Of several runs with that id, this picks the one that ran at this time of day."""
    since: float = 0
    until: float = math.inf
    """A job matches if it held a GPU between these times of day. Its account is whole, but rankings are cut to them."""
    user: str | None = None
    name: str | None = None
    search: str = ""
    """This is a part of the id, user, name or group, in any case."""
    owners: tuple[str, ...] | None = None
    """The viewer may see only these users' accounts. None stands for all."""
    asks: frozenset[Question] = frozenset({Question.JOB})
    order: str = "lost"
    offset: int = 0
    limit: int = USUAL_LIMIT

    @property
    def rankings(self) -> list[Question]:
        return [each for each in RANKINGS if each in self.asks and self.id is None]

    def admits(self, account: Account) -> bool:
        names = (account.id, account.slurm_job, account.array, account.workload)
        return (
            (self.id is None or (bool(self.id) and self.id in names))
            and account.last_seen >= self.since
            and account.started <= self.until
            and self.user in (None, account.user)
            and self.name in (None, account.name)
            and (self.owners is None or account.user in self.owners)
            and self.search.lower() in f"{account.id} {account.user} {account.name} {account.group}".lower()
        )

    def cuts(self, account: Account) -> bool:
        return account.started < self.since or account.last_seen > self.until

    def trimmed(self, account: Account) -> Account:
        """Drops the timeline, which is most of an account, if the query asks for a list of jobs."""
        return replace(account, timeline=[], period_seconds=0) if self.id is None else account

    def answer(self, accounts: Sequence[Account], total: int | None = None) -> Answer:
        """Sorts the matching accounts, and cuts out the wanted ones. `total` counts those that were left out too."""
        total = len(accounts) if total is None else total
        if self.id is not None:
            runs = with_arrays_summed(accounts, self.id)
            runs = [each for each in runs if self.at is None or each.started - 1 <= self.at <= each.last_seen + 1]
            return Answer(jobs=runs[: self.limit], total=len(runs) + total - len(accounts))
        jobs = sorted(accounts, key=lambda each: (-ORDERS[self.order](each), each.id))
        return Answer(jobs=list(map(self.trimmed, jobs[self.offset : self.offset + self.limit])), total=total)
