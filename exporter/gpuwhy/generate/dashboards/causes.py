"""The causes as Grafana shows them."""

from gpuwhy.generate.dashboards.panels import Word
from gpuwhy.model.cause import COLOURS, FIXES, Cause

_NO_FIX = {
    Cause.NONE: "Nothing to do.",
    Cause.IDLE: "Give it a job.",
    Cause.NO_WORK: "See whether its job is done, or waits for input.",
    Cause.STARTING: "Wait for its first steps.",
    Cause.UNKNOWN: "Run gpuwhy diagnose, which says what cannot be seen.",
}

NAMES: dict[float | str, Word] = {cause.code: Word(cause, COLOURS[cause]) for cause in Cause}
BY_LABEL: dict[float | str, Word] = {str(cause): Word(cause, COLOURS[cause]) for cause in Cause}
USUAL_FIXES: dict[float | str, Word] = {cause.code: Word((_NO_FIX | FIXES)[cause]) for cause in Cause}
COLOUR_BY_NAME = {str(cause): colour for cause, colour in COLOURS.items()}
