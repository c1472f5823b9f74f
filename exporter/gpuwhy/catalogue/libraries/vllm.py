from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind, Row
from gpuwhy.model import caveats

_DOCS = "https://docs.vllm.ai/en/latest/"
LIBRARY = Library(
    "vllm",
    (
        Row(
            "detokenize",
            call=r"vllm/.*detokenizer\w*.py:.*",
            beats=("transformers.detokenize", "transformers.vocabulary"),
            from_source=True,
            link=f"{_DOCS}api/vllm/sampling_params/",
            fix="turning tokens into text holds up the engine: ask for fewer logprobs, and if only the ids are needed"
            " and no request has stop strings, set detokenize=False in SamplingParams",
        ),
        Row(
            "guided",
            call=r"vllm/(v1/structured_output/backend_outlines|model_executor/guided_decoding/outlines\w*).py:.*",
            from_source=True,
            link=f"{_DOCS}features/structured_outputs/",
            fix="choose the xgrammar backend for structured outputs instead of outlines; it supports somewhat other"
            " schemas",
        ),
    ),
    does=PlaceKind.MODEL,
    link=f"{_DOCS}configuration/optimization/",
    metrics_on="start it without `--disable-log-stats`",
    fixes={
        Pattern.GPU_FULL: f"add a replica, raise `--tensor-parallel-size` {caveats.DIVIDES}, {caveats.QUANTIZED}",
        # A lower limit on the context is no fix: it refuses long requests, and the others need as much cache as before.
        Pattern.KV_CACHE_FULL: "add a replica, raise `--gpu-memory-utilization` if it is set and leaves VRAM unused,"
        f" or try `--kv-cache-dtype fp8`, {caveats.FP8_CACHE}",
        Pattern.SLOTS_FULL: f"{caveats.IF_VRAM_ALLOWS}, raise `--max-num-seqs`, and `--max-num-batched-tokens` with it",
        Pattern.FRONT_END: "raise `--api-server-count` unless LoRAs are loaded at run time, or stream in larger pieces"
        " with `--stream-interval` (from vLLM 0.12 on)",
        # CUDA graphs and overlapped scheduling are on wherever they work, and forcing them can prevent a start.
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            lambda job: job.without_flags("--enforce-eager", "--cpu-offload-gb", "--no-async-scheduling"),
        ),
    },
)
