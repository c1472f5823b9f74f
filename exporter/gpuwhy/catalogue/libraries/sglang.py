from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind
from gpuwhy.model import caveats

LIBRARY = Library(
    "sglang",
    does=PlaceKind.MODEL,
    link="https://docs.sglang.io/docs/advanced_features/server_arguments",
    metrics_on="start it with `--enable-metrics`",
    fixes={
        Pattern.GPU_FULL: f"add replicas with `--dp-size`, raise `--tp-size` {caveats.DIVIDES}, {caveats.QUANTIZED}",
        Pattern.KV_CACHE_FULL: "add a replica, raise `--mem-fraction-static` if VRAM stays free under full load, or"
        f" try `--kv-cache-dtype fp8_e4m3`, {caveats.FP8_CACHE}",
        Pattern.SLOTS_FULL: f"{caveats.IF_VRAM_ALLOWS}, raise `--max-running-requests`",
        Pattern.FRONT_END: "stream in larger pieces with `--stream-interval`, or raise `--tokenizer-worker-num`, which"
        " SGLang 0.4 lacks and 0.5 can refuse beside `--api-key`",
        # SGLang 1.0 has renamed the flag against CUDA graphs, so it is named only if the server was seen to have it.
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            lambda job: job.without_flags(*job.flags or ("--disable-overlap-schedule",)),
        ),
    },
)
