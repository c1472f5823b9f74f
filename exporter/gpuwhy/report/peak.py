"""Names the parts into which a GPU's peak FLOPS divide, and says what to do about the largest part."""

from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model import caveats
from gpuwhy.model.cause import Cause
from gpuwhy.model.pattern import Pattern

PARTS = {
    "tensor": ("tensor math", "#56A64B"),
    "clock": ("clock", "#E02F44"),
    "other_work": ("other work", "#3274D9"),
    "empty_sms": ("empty SMs", "#E0B400"),
    "idle": ("idle time", "#9A9CA5"),
}
"""Each part of the peak has a name and a colour. The parts are drawn in this order."""
LOSSES = {
    "idle": "idle time",
    "empty_sms": "empty SMs",
    "other_work": "work outside the tensor cores",
    "clock": "a reduced clock",
}
STEPS = {
    "idle": "first fix what the GPU waits for",
    "empty_sms": f"use a larger batch, so that each kernel fills the GPU; {caveats.TRY_FIRST}",
    "other_work": f"fuse kernels with a compiler (torch.compile or jax.jit); {caveats.TRY_FIRST}",
    "clock": "check its cooling, its power limit and its clock settings",
}
_FOR_SERVERS = {
    "idle": "send it more requests, or fix what it waits for",
    "empty_sms": f"{caveats.IF_VRAM_ALLOWS}, raise the server's limit on requests or tokens in a batch",
    "other_work": f"decoding mostly moves data, so batch more requests, or quantize, {caveats.OTHER_ANSWERS}",
}


def peak_action(verdict: Verdict) -> str | None:
    """Returns a sentence that names the largest part of the peak, and what to do about it.

    Returns None if that part is tensor math, if the GPU has no steady work, or if the cause is unknown.
    """
    finding, peak = verdict.finding, verdict.peak
    if not peak or finding.cause in (Cause.IDLE, Cause.NO_WORK, Cause.STARTING, Cause.UNKNOWN):
        return None
    if (part := max(peak, key=peak.__getitem__)) == "tensor":
        return None
    step = (verdict.serves and _FOR_SERVERS.get(part)) or STEPS[part]
    if finding.pattern is Pattern.LIGHT_LOAD:
        step = _FOR_SERVERS["idle"]
    elif finding.cause is Cause.NO_TENSOR_CORES and part == "other_work":
        step = f"use mixed precision; {caveats.COARSER}"
    elif finding.cause in (Cause.STRAGGLER, Cause.HANG, Cause.INTERCONNECT):  # a collective's kernel uses few SMs
        step = STEPS["idle"]
    return f"the largest loss is {LOSSES[part]}: {step}"
