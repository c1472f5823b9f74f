from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row

LIBRARY = Library(
    "tqdm",
    (
        Row(
            "redraw",
            PlaceKind.NUMERIC,
            call=r"tqdm/std.py:(set_postfix\w*|set_description\w*)",
            unless="refresh=False",
            pattern=Pattern.REPORTING,
            link="https://tqdm.github.io/docs/tqdm/",
            fix="the bar is redrawn at each call: pass refresh=False to set_postfix() and set_description(), with"
            " numbers instead of tensors, or call them only every 50 steps",
        ),
    ),
    does=None,
)
