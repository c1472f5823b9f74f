from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

_DOCS = "https://docs.wandb.ai/"
LIBRARY = Library(
    "wandb",
    (
        Row(
            "watch",
            PlaceKind.NUMERIC,
            call=r"wandb/(integration/torch/)?wandb_torch.py:log_tensor_stats",
            pattern=Pattern.REPORTING,
            link=f"{_DOCS}models/integrations/pytorch",
            fix=lambda job: (
                f"multiply log_freq in wandb.watch by {job.rarer}, or remove wandb.watch (under the Trainer,"
                f" WANDB_WATCH=false); {caveats.FEWER_POINTS}"
            ),
        ),
        Row(
            "media",
            call=r"wandb/sdk/data_types/(image|video|table|histogram|audio).py:__init__",
            pattern=Pattern.REPORTING,
            beats=("pillow.encode", "matplotlib.draw"),
            link=f"{_DOCS}models/track/limits",
            fix=lambda job: f"log images, tables and histograms {job.rarer} times less often",
        ),
        Row(
            "log",
            PlaceKind.NUMERIC,
            call=r"wandb/sdk/wandb_run.py:log",
            pattern=Pattern.REPORTING,
            link=f"{_DOCS}models/track/limits",
            fix=lambda job: (
                f"give wandb.log all of a step's values in one dict, and call it {job.rarer} times less often;"
                f" {caveats.FEWER_POINTS}"
            ),
        ),
    ),
)
