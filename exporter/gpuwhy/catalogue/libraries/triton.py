"""NVIDIA's Triton Inference Server."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library
from gpuwhy.model import caveats

LIBRARY = Library(
    "triton",
    packages=("tritonserver",),
    link="https://docs.nvidia.com/deeplearning/triton-inference-server/user-guide/docs/user_guide/model_configuration.html",
    metrics_on="start it with `--allow-metrics=true`",
    fixes={
        Pattern.GPU_FULL: f"add another GPU to the model's `instance_group`, {caveats.QUANTIZED}",
        Pattern.KV_CACHE_FULL: "add a replica, or raise `kv_cache_free_gpu_mem_fraction` in the model's config.pbtxt"
        " if VRAM stays free under full load",
        # A max_batch_size of 0 means that the inputs have no batch dimension.
        Pattern.SLOTS_FULL: f"{caveats.IF_VRAM_ALLOWS}, raise the `count` of the model's `instance_group`, or"
        " `max_batch_size` if it is not 0 and the model takes larger batches",
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            f"{caveats.IF_VRAM_ALLOWS}, raise the `count` of the model's `instance_group`, especially for a Python"
            " model",
        ),
    },
)
