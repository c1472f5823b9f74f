from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row, Scope
from gpuwhy.catalogue.setup import Setup
from gpuwhy.model import caveats

_DOCS = "https://lightning.ai/docs/pytorch/stable/"


def _rarer_saves(job: Setup) -> str:
    """Words how to save less often, by raising the interval that the job already uses.

    ModelCheckpoint refuses a second one. AsyncCheckpointIO is no fix: it copies the state in VRAM, or mixes steps.
    """
    change = job.rarer_by("every_n_train_steps") or job.rarer_by("every_n_epochs")
    unknown = f"multiply by {job.rarer} the one interval (every_n_train_steps, every_n_epochs or train_time_interval)"
    return f"{change or unknown} in ModelCheckpoint; {caveats.RARER_SAVES}"


LIBRARY = Library(
    "lightning",
    (
        Row("to_the_gpu", PlaceKind.COPY, call=r"\w*lightning\w*/.*:move_data_to_device"),
        Row("collect", PlaceKind.GC, call=r"\w*lightning/.*:garbage_collection_cuda"),
        Row("save", PlaceKind.SAVE, call=r"\w*lightning\w*/.*:save_checkpoint"),
        Row(
            "checkpoint",
            PlaceKind.SAVE,
            call=r"\w*lightning/.*model_checkpoint.py:_save_checkpoint",
            pattern=Pattern.CHECKPOINT,
            link=f"{_DOCS}api/lightning.pytorch.callbacks.ModelCheckpoint.html",
            fix=_rarer_saves,
        ),
        Row(
            "logger",
            PlaceKind.NUMERIC,
            call=r"\w*lightning/.*logger_connector.py:log_metrics",
            pattern=Pattern.REPORTING,
            beats=("tensorboard.scalars", "mlflow.log", "wandb.log"),
            link=f"{_DOCS}extensions/logging.html",
            fix=lambda job: f"multiply the Trainer's log_every_n_steps by {job.rarer}; {caveats.FEWER_POINTS}",
        ),
        Row(
            "log",
            PlaceKind.TENSORS,
            call=r"\w*lightning/.*core/module.py:log",
            pattern=Pattern.REPORTING,
            link=f"{_DOCS}extensions/logging.html",
            fix=lambda job: (
                f"each self.log() has a fixed cost: log fewer values, or only in one step of {job.rarer}; an epoch's"
                " means then rest on those steps"
            ),
        ),
        Row(
            "progress_bar",
            PlaceKind.NUMERIC,
            call=r"\w*lightning/.*callbacks/progress/\w+.py:on_\w+_batch_end",
            pattern=Pattern.REPORTING,
            beats=("tqdm.redraw",),
            link=f"{_DOCS}reference/common/progress_bar",
            fix="give the Trainer TQDMProgressBar(refresh_rate=50) as a callback, or enable_progress_bar=False",
        ),
    ),
    packages=("lightning", "pytorch_lightning", "lightning_fabric", "lightning_utilities"),
    does=PlaceKind.MODEL,
    scopes={
        Scope.TRAINING: r"\w*lightning/.*training_epoch_loop.py:.*",
        Scope.EVALUATING: r"\w*lightning/.*evaluation_loop.py:.*",
    },
    shown_by=r"(lightning/pytorch|pytorch_lightning)/.*",
    link=f"{_DOCS}extensions/logging.html",
    fixes={Pattern.HOST_SYNC: "give self.log the tensors themselves, without .item(), and raise log_every_n_steps"},
)
