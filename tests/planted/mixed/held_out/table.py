"""The jobs that no rule may be tuned on. They are model-labelled, and their GPU and data are made up."""

from tests.planted.mixed.job import Job, Problem
from tests.planted.mixed.known.table import HOST, NETWORK, WAIT, WORKERS, WRITE

# Encoding a file is both computing and saving.
ENCODE = HOST + WRITE
# The causes' tables give a main thread that reads files to either of these.
READ = ("storage_read", *HOST)
JOBS = (
    Job("photo_classifier", 16, (Problem("decode", 0.28, HOST), Problem("plot", 0.2, HOST, periodic=True))),
    Job("churn_model", 12, (Problem("features", 0.25, HOST), Problem("count", 0.25, HOST))),
    Job(
        "organ_masks",
        17,
        (Problem("augment", 0.25, WORKERS, in_workers=True), Problem("distance", 0.22, HOST, periodic=True)),
        wait="sleep",
    ),
    Job("summariser", 9, (Problem("tokenize", 0.22, HOST), Problem("rouge", 0.26, HOST, periodic=True))),
    Job("index_builder", 42, (Problem("read", 0.24, HOST), Problem("upsert", 0.28, NETWORK))),
    Job("streamed_records", 18, (Problem("fetch", 0.33, NETWORK), Problem("collect", 0.18, HOST))),
    Job("pendulum_agent", 11, (Problem("simulate", 0.32, HOST), Problem("render", 0.19, WAIT)), wait="sleep"),
    Job("weather_fields", 15, (Problem("read", 0.25, HOST), Problem("save", 0.22, WRITE, periodic=True))),
    Job("pseudo_labels", 15, (Problem("cluster", 0.3, HOST, periodic=True), Problem("noise", 0.19, HOST))),
    Job(
        "tidy_autoencoder",
        12,
        (Problem("logger", 0.25, NETWORK), Problem("empty_cache", 0.18, HOST), Problem("collect", 0.17, HOST)),
    ),
    Job("transcriber", 18, (Problem("load", 0.28, WORKERS, in_workers=True), Problem("compare", 0.19, HOST))),
    Job(
        "bucket_tiles",
        16,
        (Problem("download", 0.28, NETWORK, in_workers=True), Problem("export", 0.2, WRITE, periodic=True)),
    ),
    Job("shared_status", 15, (Problem("lock", 0.24, WAIT), Problem("parse", 0.22, HOST))),
    Job("frame_detector", 45, (Problem("suppress", 0.25, HOST), Problem("encode", 0.22, ENCODE))),
    Job(
        "recommender",
        20,
        (
            Problem("negatives", 0.18, HOST),
            Problem("ndcg", 0.22, HOST, periodic=True),
            Problem("tracker", 0.17, NETWORK),
        ),
        wait="sleep",
    ),
    Job("watched_llama", 6, (Problem("norms", 0.2, HOST), Problem("poll", 0.23, WAIT, periodic=True))),
    Job("feature_file", 9, (Problem("read", 0.28, READ), Problem("drift", 0.2, HOST))),
    Job(
        "small_gan",
        11,
        (Problem("fid", 0.27, HOST, periodic=True), Problem("samples", 0.2, ENCODE, periodic=True)),
        wait="sleep",
    ),
    Job("demand_forecast", 16, (Problem("rolling", 0.3, HOST), Problem("csv", 0.2, ENCODE, periodic=True))),
    Job("rate_limited_feed", 15, (Problem("feed", 0.28, WAIT), Problem("report", 0.26, HOST)), wait="sleep"),
    Job(
        "cleaned_pages",
        20,
        (Problem("clean", 0.24, WORKERS, in_workers=True), Problem("plot", 0.22, HOST)),
        wait="sleep",
    ),
    Job(
        "adapter_sweep",
        16,
        (
            Problem("rank", 0.18, HOST),
            Problem("upload", 0.24, NETWORK, periodic=True),
            Problem("save", 0.12, WRITE, periodic=True),
        ),
    ),
)
