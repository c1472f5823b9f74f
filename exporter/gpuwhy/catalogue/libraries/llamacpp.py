from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library
from gpuwhy.model import caveats

LIBRARY = Library(
    "llamacpp",
    link="https://github.com/ggml-org/llama.cpp/blob/master/tools/server/README.md",
    metrics_on="start it with `--metrics`",
    fixes={
        Pattern.GPU_FULL: f"add a replica, or load a smaller quantization, {caveats.OTHER_ANSWERS}",
        Pattern.SLOTS_FULL: f"{caveats.IF_VRAM_ALLOWS}, raise `--parallel`, and set `--ctx-size` to that times the"
        " longest request, since the slots share the context",
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            f"{caveats.IF_VRAM_ALLOWS}, put more layers on the GPU with `--n-gpu-layers`; otherwise add a replica",
        ),
    },
)
