"""The jobs that the rules may be tuned on. They are model-labelled, and their GPU is made up."""

from tests.planted.job import Job

SLOW_WORKERS = ("few_workers", "no_free_cores")
JOBS = (
    Job("collect_each_step", "torch", 12, "cpu_main", ("garbage_collection",)),
    Job("per_class_accuracy", "torch", 8, "cpu_main", ("host_sync",)),
    Job("forked_blur", "torch", 10, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("spawned_collate", "torch", 8, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("frequent_checkpoints", "torch", 8, "storage_write", ("checkpoint",)),
    Job("trainer_tracker", "trainer", 8, "network", ("blocking_call",)),
    Job("trainer_tokenizes_in_main", "trainer", 5, "cpu_main", ("loading_in_main",)),
    Job("lightning_cool_down", "lightning", 15, "application", ("sleep",)),
    Job("lightning_ranking_metric", "lightning", 24, "cpu_main", ("host_compute",)),
    Job("jax_host_noise", "jax", 70, "cpu_main", ("host_compute", "loading_in_main")),
    Job("healthy_torch", "torch", 20),
    Job("healthy_trainer", "trainer", 24),
    Job("healthy_jax", "jax", 90),
)
