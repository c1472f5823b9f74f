from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row

LIBRARY = Library(
    "matplotlib",
    (
        Row(
            "draw",
            call=r"(matplotlib/(pyplot|figure|backend\w*|backends/.*|axes/.*)\.py|seaborn/.*):.*",
            pattern=Pattern.REPORTING,
            beats=("pillow.encode",),
            link="https://matplotlib.org/stable/users/explain/artists/performance.html",
            fix=lambda job: f"keep the numbers, and draw the figure {job.rarer} times less often, or once at the end",
        ),
    ),
)
