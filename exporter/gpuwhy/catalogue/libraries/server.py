"""Any inference server. It has no training loop, and need not be Python."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.row import Library, PlaceKind

LIBRARY = Library(
    "server",
    shown_by=r"(vllm|sglang|text_generation_server)/.*",
    packages=("text_generation_server",),
    does=PlaceKind.MODEL,
    fixes={
        Pattern.HOST_SYNC: "fetch the results of a whole batch in one call, not one by one",
        Pattern.GARBAGE_COLLECTION: "run this call on a timer, outside the request path, and gc.freeze() after loading",
        Pattern.ALLOCATOR_CHURN: "do not free cached VRAM between requests; if nothing does, or VRAM then runs out,"
        " lower the batch limit",
        Pattern.COMPILING: "warm the server up on a few fixed shapes, pad requests to those, and mask the padding",
        Pattern.HOST_COMPUTE: "move this work out of the thread that drives the GPU, into another process",
    },
)
