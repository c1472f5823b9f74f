from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row
from gpuwhy.model import caveats

LIBRARY = Library(
    "mlflow",
    (
        Row(
            "log",
            call=r"mlflow/tracking/(fluent|client).py:log_(metrics?|params?|batch)",
            unless="synchronous=False",
            pattern=Pattern.REPORTING,
            link="https://mlflow.org/docs/latest/api_reference/python_api/mlflow.html#mlflow.log_metrics",
            fix=lambda job: (
                "each call is a request to the store: give log_metrics(), or a client's log_batch(), all of a step's"
                f" values with synchronous=False, and call it {job.rarer} times less often; {caveats.FEWER_POINTS}"
            ),
        ),
    ),
)
