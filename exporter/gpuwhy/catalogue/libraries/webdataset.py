from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, Scope

LIBRARY = Library(
    "webdataset",
    scopes={Scope.LOADING: "webdataset/.*"},
    shown_by="webdataset/.*",
    link="https://github.com/webdataset/webdataset",
    fixes={
        Pattern.FEW_SHARDS: "each worker reads whole shards: write several tar files for each worker, with"
        " ShardWriter(maxcount=...); that changes the order of the samples"
    },
)
