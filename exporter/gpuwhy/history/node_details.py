"""Adds what only its nodes' exporters know to a job's account from Prometheus: evidence, code and the timeline."""

import shlex
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from gpuwhy.errors import UserError
from gpuwhy.history import exporters
from gpuwhy.history.query import Query
from gpuwhy.history.sums import on_node, summed
from gpuwhy.model.account import Account, Part
from gpuwhy.text import counted, printable

TIMEOUT_SECONDS = 6
_MOST_ASKED, _MOST_NAMED = 128, 3


@dataclass
class NodeAnswers:
    full: dict[str, list[Account]] = field(default_factory=dict)
    withheld: list[str] = field(default_factory=list)
    """These nodes keep the job's details for its owner."""
    failed: dict[str, str] = field(default_factory=dict)


def costliest_nodes(job: Account) -> list[Part]:
    """The node that the others wait for comes first, although they lose as much."""
    return sorted(job.nodes, key=lambda each: (each.name != job.slowest_node, -each.lost))


def ask_nodes(job: Account, urls: Mapping[str, str], since: float, is_anonymous: Callable[[str], bool]) -> NodeAnswers:
    """Asks all nodes at once, with one deadline.

    `urls` need not have every node. A URL that `is_anonymous` gets no password.
    """
    names = [each.name for each in costliest_nodes(job)]
    query = Query(id=job.id if job.tasks else job.workload, since=since, user=job.user)
    deadline = time.monotonic() + TIMEOUT_SECONDS

    def ask(url: str) -> list[Account]:
        logs_in = not is_anonymous(url)
        try:
            return exporters.ask(url, query, max(deadline - time.monotonic(), 0), logs_in).jobs
        except exporters.RefusedError as error:
            if error.status in (401, 404):
                return []
            raise

    with ThreadPoolExecutor(_MOST_ASKED) as pool:
        asked = {node: pool.submit(ask, urls.get(node, f"http://{node}")) for node in names[:_MOST_ASKED]}
    answers = NodeAnswers()
    for node, answer in asked.items():
        try:
            accounts = answer.result()
        except (UserError, ValueError) as error:
            answers.failed[node] = printable(str(error))
            continue
        if accounts and not any(each.is_reduced for each in accounts):
            answers.full[node] = [on_node(each, node, len(names) > 1) for each in accounts]
        else:
            answers.withheld.append(node)
    answers.failed |= dict.fromkeys(names[_MOST_ASKED:], f"only the {_MOST_ASKED} costliest nodes are asked")
    return answers


def add_details(job: Account, answers: NodeAnswers) -> None:
    """Fills in the timeline and the other figures that are right only if every node has told its part."""
    job.is_reduced = bool(answers.withheld)
    if answers.withheld or answers.failed:
        return
    whole = summed([account for accounts in answers.full.values() for account in accounts])
    job.timeline, job.period_seconds, job.devices = whole.timeline, whole.period_seconds, whole.devices
    job.program, job.peak_vram_bytes = whole.program, whole.peak_vram_bytes
    job.peak_memory_bytes, job.memory_limit_bytes = whole.peak_memory_bytes, whole.memory_limit_bytes
    job.phase_seconds, job.cycles = whole.phase_seconds, whole.cycles
    job.end_reason = next((it.end_reason for each in answers.full.values() for it in each if it.end_reason), None)
    # The exporters are ahead of Prometheus by up to one scrape.
    scale = job.held_seconds / whole.held_seconds if whole.held_seconds else 0
    job.busy_seconds = whole.busy_seconds and whole.busy_seconds * scale
    job.counts = {name: count * scale for name, count in whole.counts.items()}
    job.reporters = sum(max(each.reporters for each in accounts) for accounts in answers.full.values())


def notes_on(job: Account, answers: NodeAnswers) -> list[str]:
    """Tells the user which nodes withheld their details or did not answer."""
    notes = []
    if nodes := answers.withheld:
        where = " or ".join(nodes[:_MOST_NAMED]) + (", where it lost the most" if len(nodes) > _MOST_NAMED else "")
        notes.append(
            "Evidence, lines of code and the timeline are for the job's owner."
            f" To get them, run `gpuwhy job {shlex.quote(job.id)}` on {where}, or log in with a password in ~/.netrc."
        )
    if failed := answers.failed:
        reasons = [f"{node} ({reason})" for node, reason in failed.items()][:_MOST_NAMED]
        listed = ", ".join(reasons) + (", and others" if len(failed) > _MOST_NAMED else "")
        notes.append(f"There is no timeline, and no evidence from {counted(len(failed), 'node')}: {listed}.")
    return notes
