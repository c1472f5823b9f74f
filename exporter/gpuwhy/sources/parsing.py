"""The pieces that the parsers of kernel text share."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

V = TypeVar("V")

_NO_VALUE = 2**63 - 256


@dataclass(frozen=True)
class Parsed(Generic[V]):
    value: V | None
    """None if nothing in the text made sense."""
    skipped: Sequence[str] = ()


def parse_count(text: str) -> int | None:
    """An unsigned kernel number. The top of the 64-bit range holds only underflows and no-value markers."""
    if len(text) > 20 or not (text.isascii() and text.isdigit()):
        return None
    value = int(text)
    return value if value < _NO_VALUE else None


def parse_counts(words: Iterable[str]) -> list[int] | None:
    """All of the numbers, or None if any is garbled."""
    words = list(words)
    digits = "".join(words)
    if not (digits.isascii() and digits.isdigit() and all(words)) or max(map(len, words)) > 20:
        return None if words else []
    values = list(map(int, words))
    return values if max(values) < _NO_VALUE else None


def parse_table(text: str, wanted: tuple[str, ...] = ("",)) -> tuple[dict[str, int], list[str]]:
    """The `name value` lines that start with a wanted prefix, and those among them that are garbled."""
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
