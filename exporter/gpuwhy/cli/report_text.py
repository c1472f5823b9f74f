"""Renders a report on jobs as plain text, for a terminal or a batch job's log."""

from collections.abc import Iterable, Iterator

from gpuwhy.cli.look import table
from gpuwhy.report.blocks import Block, Heading, Paragraph, Row, Step, Table, place_of
from gpuwhy.text import printable, shorten

_BAR_WIDTH, _SOURCE_WIDTH = 20, 70


def as_text(blocks: Iterable[Block]) -> str:
    return "\n".join(printable(line).rstrip() for block in blocks for line in _text(block)).strip("\n")


def _text(block: Block) -> Iterator[str]:
    match block:
        case Heading(text, level):
            yield from ("", text, "=" * min(len(text), 80)) if level == 1 else ("", text)
        case Paragraph(text):
            yield text
        case Table(head, rows, numbers):
            cells = [(*row.cells, "#" * round(_BAR_WIDTH * (row.bar or 0))) for row in (Row(head), *rows)]
            yield from (f"  {line.plain}" for line in table(cells, numbers))
        case Step(number, title, code, evidence, action, links):
            yield f"  {number}. {title}"
            for line in code:
                yield f"     {place_of(line)}"
                if line.source:
                    yield f"         {shorten(line.source, _SOURCE_WIDTH)}"
            yield from (f"     - {each}" for each in evidence)
            if action:
                yield f"     Do: {action}"
            yield from (f"     See: {each}" for each in links)
