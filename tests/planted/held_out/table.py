"""The jobs that no rule may be tuned on. They are model-labelled, and their GPU is made up."""

from tests.planted.job import Job

SLOW_WORKERS = ("few_workers", "no_free_cores")
JOBS = (
    Job("segmentation", "torch", 9, "cpu_main", ("allocator_churn",)),
    Job("detection", "torch", 10, "cpu_main", ("host_sync",)),
    Job("replay_agent", "torch", 10, "application", ("lock",)),
    Job("click_model", "torch", 9, "cpu_main", ("loading_in_main",)),
    Job("speech", "torch", 5, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("bucket_images", "torch", 10, "network", ("remote_data",), "worker"),
    Job("spelling", "torch", 18, "cpu_main", ("host_compute",)),
    Job("graph_walks", "torch", 9, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("embed_corpus", "torch", 30, "network", ("blocking_call",)),
    Job("distillation", "torch", 9, "application", ("sleep",)),
    Job("instruction_tuning", "trainer", 5, "cpu_main", ("garbage_collection",)),
    Job("masked_words", "trainer", 7, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("weighted_loss", "trainer", 7, "cpu_main", ("host_sync",)),
    Job("adapter_snapshots", "trainer", 4, "storage_write", ("checkpoint",)),
    Job("forecasting", "lightning", 12, "cpu_main", ("loading_in_main",)),
    Job("molecules", "lightning", 24, "cpu_loader", SLOW_WORKERS, "worker"),
    Job("dashboard_logger", "lightning", 20, "network", ("blocking_call",)),
    Job("spectral_monitor", "lightning", 13, "cpu_main", ("host_compute",)),
    Job("policy_gradient", "jax", 100, "cpu_main", ("host_compute",)),
    Job("diffusion", "jax", 90, "storage_write", ("checkpoint",)),
    Job("shared_results", "jax", 80, "application", ("lock",)),
    Job("sequence_packing", "jax", 70, "cpu_main", ("loading_in_main", "host_compute")),
    Job("healthy_accumulation", "torch", 10),
    Job("healthy_background_upload", "torch", 22),
    Job("healthy_llama", "trainer", 15),
    Job("healthy_lightning_workers", "lightning", 25),
    Job("healthy_lightning_mixup", "lightning", 25),
    Job("healthy_jax_prefetch", "jax", 120),
)
