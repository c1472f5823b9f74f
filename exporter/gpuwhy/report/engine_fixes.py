"""Words the fix for an inference server in its engine's flags. `model/pattern.py` has the fixes for other servers."""

from gpuwhy.diagnosis.finding import Finding
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model import caveats
from gpuwhy.model.pattern import Pattern

# These say how to get each engine to publish its metrics.
METRICS_FLAGS = {
    "vllm": "start it without `--disable-log-stats`",
    "sglang": "start it with `--enable-metrics`",
    "tgi": "it publishes them after its first request",
    "triton": "start it with `--allow-metrics=true`",
    "trtllm": "set `return_perf_metrics: true` and `enable_iter_perf_stats: true` in its --extra_llm_api_options",
    "llamacpp": "start it with `--metrics`",
}
_REPLICA = "; otherwise add a replica"
_IF_IT_FITS = f"{caveats.IF_VRAM_ALLOWS},"
# The flags that quantize while loading refuse a checkpoint that is quantized already, and some need a new GPU.
_QUANTIZED = f"or serve a quantized checkpoint, {caveats.OTHER_ANSWERS}"
_DIVIDES = "to a divisor of the model's attention heads"
_FP8_CACHE = f"{caveats.OTHER_ANSWERS} and does not start with every model and GPU"
# CUDA graphs and overlapped scheduling are on by default wherever they work, and forcing them can prevent a start.
_LESS_CPU_WORK = {
    "vllm": f"{_IF_IT_FITS} start it without `--enforce-eager`, `--cpu-offload-gb` and `--no-async-scheduling`"
    f"{_REPLICA}",
    "sglang": f"{_IF_IT_FITS} start it without `--disable-overlap-schedule` and any flag that disables CUDA graphs"
    f"{_REPLICA}",
    "tgi": f"{_IF_IT_FITS} start it without `--cuda-graphs 0`{_REPLICA}",
    "triton": f"{_IF_IT_FITS} raise the `count` of the model's `instance_group`, especially for a Python model",
    "trtllm": f"{_IF_IT_FITS} take `cuda_graph_config: null` and `disable_overlap_scheduler: true` out of its"
    f" --extra_llm_api_options{_REPLICA}",
    "llamacpp": f"{_IF_IT_FITS} put more layers on the GPU with `--n-gpu-layers`{_REPLICA}",
}
# The outer key is the verdict's pattern, or its rule if it has no pattern or has `launch_overhead`.
_FIXES: dict[str, dict[str, str]] = {
    Pattern.GPU_FULL: {
        "vllm": f"add a replica, raise `--tensor-parallel-size` {_DIVIDES}, {_QUANTIZED}",
        "sglang": f"add replicas with `--dp-size`, raise `--tp-size` {_DIVIDES}, {_QUANTIZED}",
        "tgi": f"add a replica, raise `--num-shard` {_DIVIDES}, {_QUANTIZED}",
        "triton": f"add another GPU to the model's `instance_group`, {_QUANTIZED}",
        "trtllm": f"add a replica, raise `--tp_size` {_DIVIDES}, {_QUANTIZED}",
        "llamacpp": f"add a replica, or load a smaller quantization, {caveats.OTHER_ANSWERS}",
    },
    # A lower limit on the context is no fix: it refuses long requests, and the others need as much cache as before.
    Pattern.KV_CACHE_FULL: {
        "vllm": "add a replica, raise `--gpu-memory-utilization` if it is set and leaves VRAM unused,"
        f" or try `--kv-cache-dtype fp8`, {_FP8_CACHE}",
        "sglang": "add a replica, raise `--mem-fraction-static` if VRAM stays free under full load,"
        f" or try `--kv-cache-dtype fp8_e4m3`, {_FP8_CACHE}",
        "triton": "add a replica, or raise `kv_cache_free_gpu_mem_fraction` in the model's config.pbtxt"
        " if VRAM stays free under full load",
        "trtllm": "add a replica, or raise `--kv_cache_free_gpu_memory_fraction` if VRAM stays free under full load",
    },
    Pattern.SLOTS_FULL: {
        "vllm": f"{_IF_IT_FITS} raise `--max-num-seqs`, and `--max-num-batched-tokens` with it",
        "sglang": f"{_IF_IT_FITS} raise `--max-running-requests`",
        "tgi": "raise `--max-batch-size` if it is set, and unset `--max-batch-total-tokens`, which then fits the VRAM",
        # A max_batch_size of 0 means that the inputs have no batch dimension.
        "triton": f"{_IF_IT_FITS} raise the `count` of the model's `instance_group`,"
        " or `max_batch_size` if it is not 0 and the model takes larger batches",
        "trtllm": f"{_IF_IT_FITS} raise `--max_batch_size`, and `--max_num_tokens` with it",
        "llamacpp": f"{_IF_IT_FITS} raise `--parallel`, and set `--ctx-size` to that times the longest request,"
        " since the slots share the context",
    },
    Pattern.FRONT_END: {
        "vllm": "raise `--api-server-count` unless LoRAs are loaded at run time,"
        " or stream in larger pieces with `--stream-interval` (from vLLM 0.12 on)",
        "sglang": "stream in larger pieces with `--stream-interval`, or raise `--tokenizer-worker-num`,"
        " which SGLang 0.4 lacks and 0.5 can refuse beside `--api-key`",
        "tgi": f"raise `--validation-workers`{_REPLICA}",
        "trtllm": "raise `--num_postprocess_workers`, or stream in larger pieces with `stream_interval`",
    },
    "main_thread_computes": _LESS_CPU_WORK,
    "workers_compute": _LESS_CPU_WORK,
}


def engine_fix(verdict: Verdict, finding: Finding) -> str:
    """Returns the fix for the server's engine, or "" if the engine is unknown or has no flag for this verdict."""
    key = finding.rule if finding.pattern in (None, Pattern.LAUNCH_OVERHEAD) else finding.pattern
    return _FIXES.get(key or "", {}).get(verdict.engine, "")
