"""Finds the rows and scopes that a stack's frames and its line's text fit."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from gpuwhy.catalogue.libraries import LIBRARIES
from gpuwhy.catalogue.row import PlaceKind, Row, Scope
from gpuwhy.model.stacks import Frame

ROWS = {f"{library.name}.{row.name}": row for library in LIBRARIES for row in library.rows}
LINKS = {*(each.link for each in LIBRARIES), *(each.link for each in ROWS.values())} - {""}
WORK_OF = {package: each.does for each in LIBRARIES for package in each.packages or (each.name,)}
"""This says what each known package's code does where no row fits."""
_compiled = cache(re.compile)


class Known(NamedTuple):
    rows: tuple[Row, ...] = ()
    scopes: frozenset[Scope] = frozenset()
    libraries: frozenset[str] = frozenset()
    """The job runs on the libraries of these names."""

    @property
    def compiles(self) -> bool:
        return any(each.does is PlaceKind.COMPILE for each in self.rows)


def known(frame: Frame) -> Known:
    return _known(f"{frame.file}:{frame.name}", f"{frame.file}:{frame.function}") if frame.library else Known()


@lru_cache(maxsize=4096)
def _known(*calls: str) -> Known:
    """Returns what the catalogue knows of one frame. `calls` are its spellings as `file:function`."""

    def fits(pattern: str) -> bool:
        return bool(pattern) and any(map(_compiled(pattern).fullmatch, calls))

    return Known(
        tuple(row for row in ROWS.values() if fits(row.call)),
        frozenset(scope for each in LIBRARIES for scope, pattern in each.scopes.items() if fits(pattern)),
        frozenset(each.name for each in LIBRARIES if fits(each.shown_by)),
    )


@lru_cache(maxsize=1024)
def _in_the_text(code: str) -> tuple[Row, ...]:
    return tuple(row for row in ROWS.values() if not row.call and _compiled(row.line).search(code))


def rows_of(source: str, beneath: Sequence[Frame]) -> dict[Row, Frame | None]:
    """Returns the rows that fit a line and the library frames beneath it, each with its frame, the outermost first."""
    code = source.partition(" #")[0]
    found: dict[Row, Frame | None] = {}
    for depth, frame in enumerate(beneath):
        for row in known(frame).rows:
            if row in found or not _compiled(row.line).search(code):
                continue
            is_called_by_the_job = all(outer.library == frame.library for outer in beneath[:depth])
            if is_called_by_the_job or not row.direct:
                found[row] = frame
    if not beneath:
        found = dict.fromkeys(_in_the_text(code))
    beaten = {ROWS[name] for row in found for name in row.beats}
    return {row: frame for row, frame in found.items() if row not in beaten}


def with_a_fix(rows: Sequence[Row], source: str) -> list[Row]:
    """Returns those of the rows whose fix the line does not show already."""
    return [it for it in rows if it.fix and not (it.unless and _compiled(it.unless).search(source))]
