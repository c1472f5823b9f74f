"""The jobs that the rules may be tuned on. They are model-labelled, and their GPU and data are made up."""

from tests.planted.mixed.job import Job, Problem

HOST, WORKERS, WRITE = ("cpu_main",), ("cpu_loader",), ("storage_write",)
NETWORK, WAIT = ("network",), ("application",)
JOBS = (
    Job("audio_and_checkpoints", 10, (Problem("decode", 0.33, HOST), Problem("save", 0.2, WRITE))),
    Job("collect_and_sort", 23, (Problem("collect", 0.27, HOST), Problem("sort", 0.23, HOST))),
    Job(
        "metric_after_validation",
        10,
        (Problem("metric", 0.34, HOST, periodic=True), Problem("save", 0.16, WRITE, periodic=True)),
    ),
    Job(
        "workers_and_tracker",
        18,
        (Problem("augment", 0.28, WORKERS, in_workers=True), Problem("tracker", 0.22, NETWORK)),
    ),
    Job("sleep_and_host_work", 12, (Problem("sleep", 0.22, WAIT), Problem("neighbours", 0.28, HOST)), wait="sleep"),
    Job("trainer_collator_and_tracker", 9, (Problem("collate", 0.25, HOST), Problem("tracker", 0.25, NETWORK))),
)
