"""Defines the general advice: the title and the fix of a pattern, a rule or a piece of evidence."""

from dataclasses import dataclass

from gpuwhy.catalogue.setup import Fix

CHEAPER = (
    "make this line cheaper: build or look up once, before the loop, what never changes; replace Python loops over"
    " elements by operations on whole arrays; and compute only what is used"
)
GENERAL_STEP = f"{CHEAPER}. If it prepares data, leave it to the loader; if it only reports, run it rarely"


@dataclass(frozen=True)
class Advice:
    """Words a pattern, or a rule of the diagnosis. What is empty is taken from a less specific source."""

    title: str = ""
    """In a pattern's, `{title}` stands for the title that the finding would have without the pattern."""
    fix: str = ""
    """Alerts show it too, so it needs nothing of the job but `{pid}`."""
    at_the_line: str = ""
    """This replaces `fix` where the line of code is shown."""
    for_the_job: Fix = ""
    """This replaces both, with the job's own values."""
    within: str = ""
    """This stands for `{title}` where there is no verdict to take it from, as in an alert."""
    adds_to_rows: bool = False
    """The fix is worth giving even after that of a library's row."""
    for_an_unknown_line: str = ""
    """This goes first if the line is shown, but no row knows what it does."""
    for_a_server: "Advice | None" = None
    """An inference server has no training loop or DataLoader, and need not be Python. It gets this instead."""
    for_servers_too: bool = False
    """This pattern's fix comes before its rule's `for_a_server`."""
