"""Hugging Face's `datasets`."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Row, Scope
from gpuwhy.model import caveats

_DOCS = "https://huggingface.co/docs/datasets/"
_SHARDS = (
    "a stream uses at most one worker for each shard: split it into more files, call reshard() on a Parquet"
    " stream, or raise num_shards in to_iterable_dataset(); that changes the order of the samples"
)
LIBRARY = Library(
    "datasets",
    (
        Row(
            "lists",
            call=r"datasets/formatting/formatting.py:extract_(row|batch)",
            link=f"{_DOCS}use_with_pytorch",
            fix="rows become Python lists: keep only the columns that are used with select_columns(), and call"
            " with_format('torch'); fetch a whole batch with one slice or with iter(batch_size=...)",
        ),
        Row(
            "tensors",
            call=r"datasets/formatting/(torch|np)_formatter.py:format_(row|batch)",
            beats=("datasets.lists",),
            link=f"{_DOCS}use_with_pytorch",
            fix="nested lists are converted piece by piece: cast such columns to a fixed shape (Array2D, Array3D),"
            " drop the unused ones with select_columns(), and fetch a whole batch with one slice",
        ),
        Row(
            "column",
            call=r"datasets/formatting/\w+.py:format_column|datasets/arrow_dataset.py:(_fast_select_column"
            r"|Column.__init__)",
            beats=("datasets.lists", "datasets.tensors"),
            link=f"{_DOCS}access",
            fix=f"read the column once, before the loop, with dataset[column][:], and index that; {caveats.RAM}",
        ),
        Row(
            "decode",
            call=r"datasets/features/(image|audio|video).py:decode_example",
            beats=("pillow.decode", "datasets.tensors", "datasets.column", "soundfile.read", "librosa.resample"),
            link=f"{_DOCS}image_load",
            fix="every fetch decodes all of a row's images and sounds: drop the unused ones with select_columns(),"
            f" and shrink or resample the others once with map(); {caveats.SLIGHTLY}",
        ),
        Row(
            "shuffled",
            call=r"datasets/formatting/formatting.py:_query_table_with_indices_mapping",
            link=f"{_DOCS}process#shuffle",
            fix="after shuffle(), select() or filter(), rows are fetched one by one: call flatten_indices() once;"
            f" {caveats.DISK}",
        ),
        Row(
            "again",
            call=r"datasets/(arrow_dataset.py:(select|filter|shuffle|map)|load.py:load_\w+)",
            beats=("datasets.lists", "datasets.shuffled"),
            link=f"{_DOCS}process",
            fix="this builds a new data set each time: do it once, before the loop, or shuffle once an epoch, and"
            " fetch a batch with dataset[indexes]",
        ),
    ),
    scopes={Scope.LOADING: r"datasets/(arrow|iterable)_dataset.py:(__iter__|iter|__getitems?__)"},
    shown_by=r"datasets/iterable_dataset.py:__iter__",
    link=f"{_DOCS}use_with_pytorch#stream-data",
    fixes={
        Pattern.FEW_SHARDS: _SHARDS,
        Pattern.FEW_WORKERS: lambda job: (
            f"{job.more_workers('num_workers') or f'add workers; {caveats.WORKERS}'}; {_SHARDS}"
        ),
    },
)
