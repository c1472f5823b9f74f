"""Names the parts into which a GPU's peak FLOPS divide, and says what to do about the largest part."""

from gpuwhy.catalogue.patterns import Pattern
from gpuwhy.catalogue.peak import FOR_SERVERS, MIXED_PRECISION, STEPS
from gpuwhy.diagnosis.verdict import Verdict
from gpuwhy.model.cause import Cause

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


def peak_action(verdict: Verdict) -> str | None:
    """Returns a sentence that names the largest part of the peak, and what to do about it.

    Returns None if that part is tensor math, if the GPU has no steady work, or if the cause is unknown.
    """
    finding, peak = verdict.finding, verdict.peak
    if not peak or finding.cause in (Cause.IDLE, Cause.NO_WORK, Cause.STARTING, Cause.UNKNOWN):
        return None
    if (part := max(peak, key=peak.__getitem__)) == "tensor":
        return None
    step = (verdict.serves and FOR_SERVERS.get(part)) or STEPS[part]
    if finding.pattern is Pattern.LIGHT_LOAD:
        step = FOR_SERVERS["idle"]
    elif finding.cause is Cause.NO_TENSOR_CORES and part == "other_work":
        step = MIXED_PRECISION
    elif finding.cause in (Cause.STRAGGLER, Cause.HANG, Cause.INTERCONNECT):  # a collective's kernel uses few SMs
        step = STEPS["idle"]
    return f"the largest loss is {LOSSES[part]}: {step}"
