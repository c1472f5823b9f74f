"""The clock at which a GPU model reaches its advertised peak FLOPS."""

import re

# Models whose driver reports a maximum above that clock. Each figure is the dense peak divided by the
# chip's FLOPs per cycle. The first row whose words are all in the name wins.
_RATED_MEGAHERTZ = (
    ({"H100", "PCIE"}, 1620),
    ({"H100", "NVL"}, 1545),
    ({"H200", "NVL"}, 1545),
    ({"H100"}, 1830),
    ({"H200"}, 1830),
    ({"GH200"}, 1830),
    ({"B200"}, 1856),
    ({"RTX", "3090"}, 1695),
    ({"RTX", "4090"}, 2520),
    ({"RTX", "5090"}, 2407),
    ({"RTX", "6000", "ADA"}, 2505),
)
_OTHER_CHIP = {"LAPTOP", "TI"}


def rated_clock_hertz(model: str) -> float | None:
    # Whole words, because H20, H200 and GH200 overlap as substrings.
    words = set(re.split(r"[\s-]+", model.upper()))
    if words & _OTHER_CHIP:
        return None
    return next((megahertz * 1e6 for needed, megahertz in _RATED_MEGAHERTZ if needed <= words), None)
