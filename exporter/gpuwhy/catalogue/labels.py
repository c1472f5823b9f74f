"""Lists a title and a fix for each pattern and cause, for alerts and dashboards, which see only those labels."""

from typing import NamedTuple

from gpuwhy.catalogue.causes import FIXES
from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.model.cause import WORDS, Cause

_FOR_NO_BOTTLENECK = {
    Cause.NONE: "Nothing to do.",
    Cause.IDLE: "Give it a job.",
    Cause.NO_WORK: "See whether its job is done, or waits for input.",
    Cause.STARTING: "If jobs are short, cache their compiled kernels and weights, or let each do more.",
    Cause.UNKNOWN: "Run `gpuwhy diagnose`, which says what cannot be seen.",
}


class FindingText(NamedTuple):
    title: str
    fix: str


def _sentence(text: str) -> str:
    """Turns a pattern's fix into a whole sentence, or says that there is nothing to do if it is empty."""
    return f"{text[0].upper()}{text[1:]}." if text else _FOR_NO_BOTTLENECK[Cause.NONE]


FINDINGS = {cause.value: FindingText(WORDS[cause], (_FOR_NO_BOTTLENECK | FIXES)[cause]) for cause in Cause} | {
    pattern.value: FindingText(
        pattern.advice.title.format(title=pattern.advice.within),
        _sentence(pattern.advice.fix.format(pid="PID")),
    )
    for pattern in Pattern
}
"""The key is the pattern's name, or the cause's name for a finding without a pattern."""
