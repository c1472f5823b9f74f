"""Draws the commands' colours, tables and progress bars with rich (https://rich.readthedocs.io/).

Colour and progress show only on a terminal. Every string is given to rich as `Text`, so that a name with brackets in it
is never taken for markup. `serve` never imports this module.
"""

import contextlib
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import Progress, ProgressColumn, Task, TextColumn
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from gpuwhy.settings.quantities import format_duration
from gpuwhy.text import printable

if TYPE_CHECKING:
    from gpuwhy.tuning.check import Check

_STYLES = {
    **dict.fromkeys(("pass", "better", "No bottleneck"), "green"),
    **dict.fromkeys(("warn", "worse", "Bottleneck", "Next", "Stopped"), "yellow"),
    **dict.fromkeys(("cannot tell", "Cannot tell", "noise", "unknown"), "bright_black"),
    "Do": "bold",
}
# Tables are laid out this wide so that no line is wrapped, and a command in one can be copied whole.
_UNLIMITED_WIDTH = 100_000


def painted(line: str) -> Text:
    """Returns the line with colour on its opening words if they are a result, such as `pass` or `Bottleneck`."""
    text = Text(printable(line))
    if word := re.match(rf"({'|'.join(_STYLES)})(?=:|  |$)", line):
        text.stylize(_STYLES[word[0]], 0, word.end())
    return text


def for_the_terminal(lines: Sequence[Text]) -> str:
    """Joins the lines into a string, which has colour codes only if standard output is a terminal that wants them."""
    console = Console(soft_wrap=True)
    with console.capture() as captured:
        console.print(Text("\n").join(lines), end="")
    return captured.get()


def table(rows: Sequence[Sequence[str | Text]], numbers: Collection[int] = (), gap: int = 2) -> list[Text]:
    """Returns one line for each row, in aligned columns. `numbers` holds the indexes of the right-aligned columns."""
    if not rows:
        return []
    grid = Table.grid(padding=(0, gap, 0, 0))
    for column in range(max(map(len, rows))):
        grid.add_column(justify="right" if column in numbers else "left", no_wrap=True)
    for row in rows:
        grid.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    lines = [
        Text.assemble(*((each.text, each.style or "") for each in segments))
        for segments in Console(width=_UNLIMITED_WIDTH).render_lines(grid, pad=False)
    ]
    for line in lines:
        line.rstrip()
    return lines


class _Elapsed(ProgressColumn):
    """Shows the time so far, with a bar if it is known how long the work takes."""

    def render(self, task: Task) -> Table | Text:
        elapsed = task.elapsed or 0
        if task.total is None:
            return Text(f"{elapsed:.0f}s")
        row = Table.grid(padding=(0, 1))
        row.add_row(ProgressBar(task.total, elapsed, 30), f"{elapsed:.0f}s of {format_duration(round(task.total))}")
        return row


@contextlib.contextmanager
def progress(label: str, seconds: float | None) -> Iterator[None]:
    """Shows on standard error how long the block has run, and wipes that away when it ends."""
    console = Console(stderr=True)
    if not console.is_interactive:
        yield
        return
    columns = (TextColumn(label, markup=False), _Elapsed())
    with Progress(*columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False) as shown:
        shown.add_task(label, total=seconds)
        yield


def print_checks(checks: "Sequence[Check]", as_json: bool, **more: object) -> None:
    """Prints the checks as a table or as JSON. `more` adds top-level fields to the JSON only."""
    rows = [{key: printable(text) for key, text in asdict(check).items()} for check in checks]
    if as_json:
        print(json.dumps({"checks": rows, **more}, indent=2))
        return
    cells: list[tuple[str | Text, ...]] = []
    for row in rows:
        cells.append((painted(row["status"].replace("_", " ")), row["name"], row["detail"]))
        if row["fix"]:
            cells.append(("", "", painted(f"Do: {row['fix']}")))
    print(for_the_terminal(table(cells)))
