"""Judges a GPU's PCIe link, which may slow down and narrow whenever the GPU rests."""

from collections.abc import Iterable

from gpuwhy.model.gpu import Gpu
from gpuwhy.signals.series import Series

_UNDER_LOAD = 0.5


def best_link(series: Series[Gpu]) -> tuple[float, float]:
    """The highest generation and width in the window; 0 where unknown."""
    return (
        max([gpu.pcie_generation.get("current", 0) for _, gpu in series.samples]),
        max([gpu.pcie_lanes.get("current", 0) for _, gpu in series.samples]),
    )


def is_degraded(series: Series[Gpu], busy: float | None, siblings: Iterable[Gpu]) -> bool | None:
    gpu = series.latest
    top_generation, top_lanes = gpu.pcie_generation.get("max"), gpu.pcie_lanes.get("max")
    if busy is None or busy < _UNDER_LOAD or not (top_generation and top_lanes):
        return None
    if (gpu.pcie_generation.get("current"), gpu.pcie_lanes.get("current")) == (top_generation, top_lanes):
        return False
    generation, lanes = best_link(series)
    if not (generation and lanes):
        return None
    # Clouds and desktops wire cards with half of their lanes, so that alone counts only beside a wider twin.
    widest = max((each.pcie_lanes.get("current", 0) for each in siblings if each.model == gpu.model), default=0)
    return generation < top_generation or lanes < top_lanes / 2 or lanes < min(widest, top_lanes)
