"""Says what to do about the largest part of a GPU's peak FLOPS that is lost."""

from gpuwhy.model import caveats

STEPS = {
    "idle": "first fix what the GPU waits for",
    "empty_sms": f"use a larger batch, so that each kernel fills the GPU; {caveats.TRY_FIRST}",
    "other_work": f"fuse kernels with a compiler (torch.compile or jax.jit); {caveats.TRY_FIRST}",
    "clock": "check its cooling, its power limit and its clock settings",
}
FOR_SERVERS = {
    "idle": "send it more requests, or fix what it waits for",
    "empty_sms": f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch",
    "other_work": f"decoding mostly moves data, so batch more requests, or quantize, {caveats.OTHER_ANSWERS}",
}
MIXED_PRECISION = f"use mixed precision; {caveats.COARSER}"
