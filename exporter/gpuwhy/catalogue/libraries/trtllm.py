"""TensorRT-LLM."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind
from gpuwhy.model import caveats

LIBRARY = Library(
    "trtllm",
    packages=("tensorrt_llm",),
    does=PlaceKind.MODEL,
    link="https://nvidia.github.io/TensorRT-LLM/commands/trtllm-serve/trtllm-serve.html",
    metrics_on="set `return_perf_metrics: true` and `enable_iter_perf_stats: true` in its --extra_llm_api_options; up"
    " to release 1.1 it has none that gpuwhy can use",
    fixes={
        Pattern.GPU_FULL: f"add a replica, raise `--tp_size` {caveats.DIVIDES}, {caveats.QUANTIZED}",
        Pattern.KV_CACHE_FULL: "add a replica, or raise `--kv_cache_free_gpu_memory_fraction` if VRAM stays free under"
        " full load",
        Pattern.SLOTS_FULL: f"{caveats.IF_VRAM_ALLOWS}, raise `--max_batch_size`, and `--max_num_tokens` with it",
        Pattern.FRONT_END: "raise `--num_postprocess_workers`, or stream in larger pieces with `stream_interval`",
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            f"{caveats.IF_VRAM_ALLOWS}, take `cuda_graph_config: null` and `disable_overlap_scheduler: true` out of"
            " its --extra_llm_api_options; otherwise add a replica",
        ),
    },
)
