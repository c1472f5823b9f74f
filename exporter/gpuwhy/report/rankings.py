"""Words the answers to an operator's questions about all jobs, as blocks."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from gpuwhy.catalogue.labels import FINDINGS
from gpuwhy.catalogue.parties import SITE, Party
from gpuwhy.model.account import Account
from gpuwhy.model.answer import Answer, Question, Standing
from gpuwhy.report.accounts import NAME_WIDTH, clock, figures_of, notes_of
from gpuwhy.report.blocks import Block, Heading, Paragraph, Row, Step, Table
from gpuwhy.report.whole_run import change_of_pace
from gpuwhy.text import lasting, percent, shorten

TITLES = {
    Question.USER: "Users, by the GPU time that they lost themselves",
    Question.GROUP: "Slurm accounts and namespaces, by the GPU time that they lost themselves",
    Question.NODE: "Nodes at fault",
    Question.FIX: "Fixes that would give most",
    Question.IDLE: "GPUs that are held but idle now",
    Question.SLOWER: "Jobs that got slower",
    Question.JOB: "Jobs by GPU time lost",
}
_CHARGED_TO = {
    Party.OWNER: "to their own code and requests",
    Party.NODE: "to faults of nodes",
    Party.SHARED: "to file servers and networks",
    Party.UNCLEAR: "for reasons that are not known",
}
# Records that begin later than was asked, by this share of the time, get a sentence.
_MISSING = 0.02

LinkOf = Callable[[Account], str]


@dataclass(frozen=True)
class Page:
    """Holds what the web page adds to the list of jobs: its title, its links and its order."""

    jobs_title: str = TITLES[Question.JOB]
    link_of: LinkOf = lambda _: ""
    column_links: Mapping[str, str] = field(default_factory=dict)
    sorted_by: str = ""


def overview(
    answer: Answer, asks: Collection[Question], asked_since: float, page: Page | None = None
) -> Iterator[Block]:
    """Yields a section for each question. A single question is the title."""
    questions = [each for each in TITLES if each in asks]
    page = page or Page()
    titles = TITLES | {Question.JOB: page.jobs_title}
    yield Heading(titles[questions[0]] if len(questions) == 1 else "GPU time lost", 1)
    if questions != [Question.IDLE]:
        yield from map(Paragraph, filter(None, (_period(answer, asked_since), _totals(answer.totals))))
    sections: dict[Question, Iterator[Block]] = {
        Question.USER: _owners("User", answer.users),
        Question.GROUP: _owners("Account or namespace", answer.groups),
        Question.NODE: _nodes(answer.nodes),
        Question.FIX: _fixes(answer.fixes),
        Question.IDLE: _idle(answer),
        Question.SLOWER: _slower(answer.slower, page.link_of),
        Question.JOB: _jobs(answer, page),
    }
    for question in questions:
        if len(questions) > 1:
            yield Heading(TITLES[question])
        yield from sections[question]
    yield from notes_of(answer)


def _period(answer: Answer, asked_since: float) -> str:
    if answer.since is None or answer.until is None:
        return "There are no records of such jobs in that time."
    is_short = asked_since and answer.since - asked_since > _MISSING * (answer.until - asked_since)
    reach = f" The records reach back only {lasting(answer.until - answer.since)}." if is_short else ""
    return f"From {clock(answer.since)} to {clock(answer.until, '%Y-%m-%d %H:%M %Z')}.{reach}"


def _totals(totals: Standing | None) -> str:
    if not totals or totals.lost < 0.5:
        return f"Jobs lost none of their {lasting(totals.held_seconds)}." if totals and totals.held_seconds else ""
    parts = (
        f"{lasting(it)} {words}"
        for party, words in _CHARGED_TO.items()
        if (it := totals.charged_to.get(party, 0)) >= 0.5
    )
    of_all = f" of their {lasting(totals.held_seconds)}" if totals.held_seconds else ""
    share = f" ({percent(totals.lost_ratio)})" if totals.held_seconds else ""
    return f"Jobs lost {lasting(totals.lost)}{of_all} of GPU time{share}: {', '.join(parts)}."


def _main_finding(row: Standing) -> str:
    finding = max(row.findings, key=row.findings.__getitem__, default="")
    return FINDINGS[finding].title if finding in FINDINGS else finding


def _owners(kind: str, rows: Sequence[Standing]) -> Iterator[Block]:
    def cells(row: Standing) -> tuple[str, ...]:
        own, unclear = (row.charged_to.get(each, 0) for each in (Party.OWNER, Party.UNCLEAR))
        times = own, sum(row.charged_to.get(each, 0) for each in SITE), unclear, row.held_seconds
        return shorten(row.name, NAME_WIDTH) or "(unknown)", *map(lasting, times), str(row.jobs), _main_finding(row)

    head = (kind, "Own loss", "Site's", "Unclear", "Held", "Jobs", "Mostly to")
    yield Table(head, [Row(cells(each)) for each in rows], (1, 2, 3, 4, 5)) if rows else _NO_JOB


def _nodes(nodes: Sequence[Standing]) -> Iterator[Block]:
    rows = [
        Row((each.name or "(unknown)", lasting(each.lost), lasting(each.waited_seconds), _main_finding(each)))
        for each in nodes
    ]
    nothing = Paragraph("No job lost time to a node's GPUs, links, disks, RAM or crowded CPUs.")
    yield Table(("Node", "Lost", "Of that, other ranks' wait", "Mostly to"), rows, (1, 2)) if rows else nothing


def _fixes(fixes: Sequence[Standing]) -> Iterator[Block]:
    for number, fix in enumerate(fixes, 1):
        jobs = ", ".join(
            f"{shorten(each.id, NAME_WIDTH)}{f' of {each.user}' * bool(each.user)} ({lasting(each.seconds)})"
            for each in fix.costliest_jobs
        )
        of_the_site = ", for the site to fix" if any(each in fix.charged_to for each in SITE) else ""
        title = f"{fix.title[:1].upper()}{fix.title[1:]} (up to {lasting(fix.lost)}{of_the_site})"
        yield Step(number, title, [], [f"costliest jobs: {jobs}".replace("`", "'")] if jobs else [], fix.action)
    if not fixes:
        yield Paragraph("No job lost time to a known cause.")


def _idle(answer: Answer) -> Iterator[Block]:
    rows = [
        Row(
            (
                each.node,
                str(each.gpu),
                lasting(max((answer.until or 0) - each.since, 0)),
                each.user,
                shorten(each.id, NAME_WIDTH),
                shorten(each.name, NAME_WIDTH),
                clock(each.since, "%Y-%m-%d %H:%M %Z"),
            )
        )
        for each in answer.idle
    ]
    nothing = Paragraph("No job holds a GPU without using it.")
    yield Table(("Node", "GPU", "Idle for", "User", "Job", "Name", "Since"), rows, (1, 2)) if rows else nothing


def _slower(jobs: Sequence[Account], link_of: LinkOf) -> Iterator[Block]:
    rows = [
        Row(
            (
                shorten(job.id, NAME_WIDTH),
                job.user,
                shorten(job.name, NAME_WIDTH),
                change_of_pace(job.earlier),
                _end(job),
                "; ".join(job.earlier.differences) or "nothing that gpuwhy sees",
            ),
            link=link_of(job),
        )
        for job in jobs
        if job.earlier
    ]
    nothing = Paragraph("No job that has ended was slower than its earlier runs, where those were enough to judge by.")
    yield Table(("Job", "User", "Name", "Pace", "Ended", "What differs"), rows, (3,)) if rows else nothing


_NO_JOB = Paragraph("No such job has held a GPU in that time.")
_JOB_COLUMNS = ("Job", "User", "Name", "Ended", "GPUs", "GPU time", "Lost", "Share", "Mostly to")


def _jobs(answer: Answer, page: Page) -> Iterator[Block]:
    def row(job: Account) -> Row:
        names = shorten(job.id, NAME_WIDTH), job.user, shorten(job.name or job.program, NAME_WIDTH)
        return Row((*names, _end(job), str(job.gpus), *figures_of(job)), link=page.link_of(job))

    if not answer.jobs:
        yield _NO_JOB
        return
    yield Table(_JOB_COLUMNS, list(map(row, answer.jobs)), (4, 5, 6, 7), page.column_links, page.sorted_by)
    shown = f"These are {len(answer.jobs)} of {answer.total:,} jobs. " if answer.total > len(answer.jobs) else ""
    yield Paragraph(f"{shown}Each counts whole here. `gpuwhy job ID` says what to change in one.")


def _end(job: Account) -> str:
    if job.ended is None:
        return "running"
    return clock(job.ended) if job.end_was_seen else f"unknown, last seen {clock(job.ended)}"
