"""TensorBoard's writers for PyTorch."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

_DOCS = "https://docs.pytorch.org/docs/stable/tensorboard.html"
_WRITER = r"(torch/utils/tensorboard|tensorboardX)/writer.py"
LIBRARY = Library(
    "tensorboard",
    (
        Row("fetch", PlaceKind.SYNC, call=r"torch/utils/tensorboard/_convert_np.py:_prepare_pytorch"),
        Row(
            "histograms",
            call=f"{_WRITER}:add_histogram",
            pattern=Pattern.REPORTING,
            link=_DOCS,
            fix=lambda job: (
                f"each histogram copies and sorts a whole tensor: call add_histogram {job.rarer} times less often, or"
                f" once an epoch; {caveats.FEWER_POINTS}"
            ),
        ),
        Row(
            "images",
            call=f"{_WRITER}:add_(images?|figure|video|audio|embedding|graph|pr_curve)",
            pattern=Pattern.REPORTING,
            beats=("pillow.encode", "pillow.resample", "matplotlib.draw"),
            link=_DOCS,
            fix=lambda job: f"log images and figures {job.rarer} times less often, or once an epoch",
        ),
        Row(
            "scalars",
            call=f"{_WRITER}:(add_scalars?|flush|close|__init__)",
            pattern=Pattern.REPORTING,
            link=_DOCS,
            fix=lambda job: (
                f"keep one SummaryWriter, leave flushing to it, and log {job.rarer} times less often;"
                f" {caveats.FEWER_POINTS}"
            ),
        ),
        Row(
            "writer_thread",
            call=r"tensorboard/summary/writer/record_writer.py:write",
            pattern=Pattern.REPORTING,
            link=_DOCS,
            fix=lambda job: (
                f"TensorBoard's writer thread cannot keep up: log {job.rarer} times less often, above all histograms"
                f" and images; {caveats.FEWER_POINTS}"
            ),
        ),
    ),
    packages=("tensorboard", "tensorboardX"),
)
