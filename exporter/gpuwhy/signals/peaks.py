"""Looks up the peak FLOPS, rated clock and stock power limit of each GPU model.

Names are matched on whole words, since H20, H200 and GH200 overlap as text.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from gpuwhy.settings.config import GpuSettings


@dataclass(frozen=True)
class _Model:
    """Holds the figures of one GPU model. The peaks are dense TFLOPS."""

    words: str
    half: float
    """This is the peak in BF16 and FP16. GeForce figures are with FP32 accumulation, as in training."""
    fp8: float | None
    tf32: float | None
    fp32: float | None
    rated_megahertz: float | None = None
    """The peak is reached at this clock. It is given only where the driver reports a higher maximum."""
    multiprocessors: int | None = None
    """The number of SMs is given only where MIG can divide them."""
    has_bf16: bool = True
    stock_watts: float | None = None
    """This stock power limit is used if the driver gives none."""


# The first row whose words are all in the name wins. A figure that no source confirms is left out.
_MODELS = (
    _Model("V100 SXM2", 125, None, None, 15.7, has_bf16=False),
    _Model("V100 PCIE", 112, None, None, 14, has_bf16=False),
    _Model("T4", 65, None, None, 8.1, has_bf16=False, stock_watts=70),
    _Model("A10", 125, None, 62.5, 31.2, stock_watts=150),
    _Model("A10G", 70, None, 35, None),
    _Model("A30", 165, None, None, None, multiprocessors=56),
    _Model("A40", 149.7, None, 74.8, 37.4),
    _Model("A100", 312, None, 156, 19.5, multiprocessors=108),
    _Model("L4", 121, 242, 60, 30.3, stock_watts=72),
    _Model("L40", 181, None, 90.5, 90.5),
    _Model("L40S", 362, 733, 183, 91.6),
    _Model("H100 PCIE", 756, 1513, 378, 51.2, 1620, 114),
    _Model("H100 NVL", 835, 1671, 417.5, 60, 1545, 132),
    _Model("H200 NVL", 835, 1671, 417, 60, 1545, 132),
    _Model("H100", 989, 1979, 494.5, 67, 1830, 132),
    _Model("H200", 989, 1979, 494.5, 67, 1830, 132),
    _Model("GH200", 989, 1979, 494.5, 67, 1830, 132),
    _Model("H20", 148, 296, 74, 44, multiprocessors=78),
    _Model("B200", 2250, 4500, 1125, None, 1856, 148),
    _Model("GB200", 2500, 5000, 1250, 80),
    _Model("GB300", 2500, 5000, 1250, 80),
    _Model("RTX 3090", 71, None, 35.6, 35.6, 1695),
    _Model("RTX 4090", 165.2, None, 82.6, 82.6, 2520),
    _Model("RTX 5090", 209.5, None, None, 104.8, 2407),
    _Model("RTX 6000 ADA", 364, 728, 182, 91.1, 2505),
    _Model("MI250X", 191.5, None, None, 23.95, stock_watts=500),  # The figures are for each of the card's two devices.
    _Model("MI300X", 1307, 2610, 653.7, 163.4, stock_watts=750),
    _Model("MI325X", 1307, 2610, 653.7, 163.4, stock_watts=1000),
)
# A name with one of these words is another chip, or a virtual GPU such as `A10-4Q` whose share is not known.
_VARIANT = re.compile(r"LAPTOP|TI|D|\d+[ABCQ]")


@lru_cache(maxsize=64)
def _find(name: str) -> _Model | None:
    words = set(re.split(r"[\s/_-]+", name.upper()))
    if any(map(_VARIANT.fullmatch, words)):
        return None
    return next((model for model in _MODELS if words >= set(model.words.split())), None)


def rated_clock_hertz(name: str) -> float | None:
    model = _find(name)
    return model.rated_megahertz * 1e6 if model and model.rated_megahertz else None


def is_hopper(name: str) -> bool:
    model = _find(name)
    return bool(model and model.words.split()[0] in ("H100", "H200", "GH200", "H20"))


def stock_power_limit(name: str) -> float | None:
    model = _find(name)
    return model.stock_watts if model else None


def peak_flops(
    name: str, precision: str, settings: GpuSettings, mig_multiprocessors: int | None = None
) -> float | None:
    """Returns the GPU's dense FLOPs a second at this precision, from the config or else the table, if it is known.

    With `mig_multiprocessors` it returns the part of the peak that a MIG instance with that many SMs has.
    """
    model = _find(name)
    teraflops = settings.peak_tflops.get(name, {}).get(precision)
    if teraflops is None and model:
        half = {"bf16": model.half if model.has_bf16 else None, "fp16": model.half}
        teraflops = (half | {"fp8": model.fp8, "tf32": model.tf32, "fp32": model.fp32}).get(precision)
    if teraflops is None:
        return None
    if mig_multiprocessors is None:
        return teraflops * 1e12
    whole = model.multiprocessors if model else None
    return teraflops * 1e12 * mig_multiprocessors / whole if whole and mig_multiprocessors else None
