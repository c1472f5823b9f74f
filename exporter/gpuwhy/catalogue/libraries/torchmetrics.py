from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

_DOCS = "https://lightning.ai/docs/torchmetrics/stable/pages/overview.html"
LIBRARY = Library(
    "torchmetrics",
    (
        Row(
            "compute",
            PlaceKind.TENSORS,
            call=r"torchmetrics/(.*:compute|(metric|collections).py:forward)",
            pattern=Pattern.REPORTING,
            beats=("torchmetrics.checks",),
            link=_DOCS,
            fix="unless the step uses its value, call only metric.update() in each step, and compute() and reset()"
            f" once an epoch; calling the metric itself computes it too; {caveats.FEWER_POINTS}",
        ),
        Row(
            "checks",
            PlaceKind.TENSORS,
            call=r"torchmetrics/functional/.*:_\w+_tensor_validation",
            pattern=Pattern.REPORTING,
            link=_DOCS,
            fix="make the metric with validate_args=False, since its checks wait for the GPU; wrong inputs then go"
            " unnoticed",
        ),
    ),
    does=PlaceKind.TENSORS,
)
