"""Hugging Face's Text Generation Inference."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library
from gpuwhy.model import caveats

LIBRARY = Library(
    "tgi",
    link="https://huggingface.co/docs/text-generation-inference/reference/launcher",
    metrics_on="it publishes them after its first request",
    fixes={
        Pattern.GPU_FULL: f"add a replica, raise `--num-shard` {caveats.DIVIDES}, {caveats.QUANTIZED}",
        Pattern.SLOTS_FULL: "raise `--max-batch-size` if it is set, and unset `--max-batch-total-tokens`, which then"
        " fits the VRAM",
        Pattern.FRONT_END: "raise `--validation-workers`; otherwise add a replica",
        **dict.fromkeys(
            ("main_thread_computes", "workers_compute"),
            f"{caveats.IF_VRAM_ALLOWS}, start it without `--cuda-graphs 0`; otherwise add a replica",
        ),
    },
)
