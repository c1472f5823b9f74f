"""Holds the helpers that the parsers of kernel text share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

V = TypeVar("V")

_NO_VALUE = 2**63 - 256


@dataclass(frozen=True)
class Parsed(Generic[V]):
    value: V | None
    """Is None if nothing in the text could be parsed."""
    skipped: Sequence[str] = ()


def parse_count(text: str) -> int | None:
    """Returns the unsigned number that the text holds, or None if it holds anything else.

    A number from about 2**63 up also gives None, since only underflows and markers for "no value" are that high.
    """
    if len(text) > 20 or not (text.isascii() and text.isdigit()):
        return None
    value = int(text)
    return value if value < _NO_VALUE else None


def parse_counts(words: Iterable[str]) -> list[int] | None:
    """Returns the number in each word, or None if `parse_count` would reject any of them."""
    words = list(words)
    if not words:
        return []
    digits = "".join(words)
    if not (digits.isascii() and digits.isdigit() and all(words)) or max(map(len, words)) > 20:
        return None
    values = list(map(int, words))
    return values if max(values) < _NO_VALUE else None


def parse_table(text: str, wanted: tuple[str, ...] = ("",)) -> tuple[dict[str, int], list[str]]:
    """Parses the `name value` lines that start with a wanted prefix. Returns their values, and the garbled lines."""
    table, skipped = {}, []
    for line in text.split("\n"):
        if line and line.startswith(wanted):
            words = line.split()
            value = parse_count(words[1]) if len(words) > 1 else None
            if value is None:
                skipped.append(line)
            else:
                table[words[0].removesuffix(":")] = value
    return table, skipped


def scaled(value: float | None, factor: float) -> float | None:
    return None if value is None else value * factor
