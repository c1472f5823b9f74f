"""Defines the blocks that a report is made of, and writes them as Markdown. All their strings are plain text."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuwhy.catalogue.matching import LINKS
from gpuwhy.model.account import Account, Line
from gpuwhy.text import as_markdown_text, percent, printable


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    """Backticks mark commands, as they do in a step's evidence and action."""


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    bar: float | None = None
    """This share is drawn as a bar after the cells."""
    cause: str = ""
    """The bar takes this cause's colour."""
    link: str = ""
    """In HTML, the first cell leads to this address."""


@dataclass(frozen=True)
class Table:
    head: tuple[str, ...]
    rows: Sequence[Row]
    numbers: tuple[int, ...] = ()
    """The columns with these indexes hold numbers, and are aligned to the right."""
    head_links: Mapping[str, str] = field(default_factory=dict)
    sorted_by: str = ""


@dataclass(frozen=True)
class Step:
    number: int
    title: str
    code: Sequence[Line]
    evidence: Sequence[str]
    action: str
    links: Sequence[str] = ()


@dataclass(frozen=True)
class Chart:
    """The account's timeline, which only HTML draws."""

    account: Account


class Link(NamedTuple):
    text: str
    address: str
    """It is empty for the page itself."""


@dataclass(frozen=True)
class Links:
    """Only HTML shows these, and the search form."""

    links: Sequence[Link]


@dataclass(frozen=True)
class SearchForm:
    address: str
    text: str
    times: Mapping[str, str]
    since: str
    hidden: Mapping[str, str]


Block = Heading | Paragraph | Table | Step | Chart | Links | SearchForm


def place_of(line: Line) -> str:
    whose = "the main thread's" if line.thread == "main" else "the workers'"
    return f"{line.file.rpartition('/')[2]}:{line.line} in {line.function}, {percent(line.share)} of {whose} time"


def as_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, ("\n".join(_markdown(block)) for block in blocks)))


def _markdown(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield f"{'#' * level} {as_markdown_text(text)}"
        case Paragraph(text):
            yield _with_commands(text)
        case Table(head, rows, numbers):
            first, *others = (f"| {' | '.join(map(as_markdown_text, each.cells))} |" for each in (Row(head), *rows))
            rule = " | ".join("---:" if column in numbers else "---" for column in range(len(head)))
            yield from (first, f"| {rule} |", *others)
        case Step(number, title, code, evidence, action, links):
            yield f"{number}. **{as_markdown_text(title)}**"
            for line in code:
                source = f": {_code_span(line.source)}" if line.source else ""
                yield f"   - {as_markdown_text(place_of(line))}{source}"
            yield from (f"   - {_with_commands(each)}" for each in evidence)
            yield from [f"   - **Do:** {_with_commands(action)}"] if action else ()
            yield from (f"   - See <{each}>" for each in trusted_links(links))


def trusted_links(links: Iterable[str]) -> list[str]:
    """An account may come from anybody's file, so only the catalogue's own addresses become links."""
    return [each for each in links if each in LINKS]


def commands_in(text: str) -> Iterator[tuple[str, bool]]:
    """Splits a sentence at its backticks, and yields each piece with whether it is a command."""
    return ((piece, bool(place % 2)) for place, piece in enumerate(re.split(r"`([^`]+)`", text)) if piece)


def _with_commands(text: str) -> str:
    return "".join(_code_span(piece) if is_code else as_markdown_text(piece) for piece, is_code in commands_in(text))


def _code_span(text: str) -> str:
    """Writes text as Markdown code, in a fence that is longer than any run of backticks in it."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {printable(text)} {fence}" if len(fence) > 1 else f"`{printable(text)}`"
