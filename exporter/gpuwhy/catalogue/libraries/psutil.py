from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row

LIBRARY = Library(
    "psutil",
    (
        Row(
            "any",
            call=r"psutil/.*",
            pattern=Pattern.REPORTING,
            link="https://psutil.io/api/",
            fix=lambda job: (
                f"ask for these figures {job.rarer} times less often; use memory_info() instead of memory_full_info(),"
                " and cpu_percent() without an interval, for which it sleeps"
            ),
        ),
    ),
)
