"""Adds up and filters the places in which threads were sampled."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from gpuwhy.catalogue.row import PlaceKind
from gpuwhy.model.stacks import Frame
from gpuwhy.signals import figures
from gpuwhy.signals.places import FOR_THE_GPU, UNCLEAR, Place

Shares = Mapping[Place, float]
"""This maps each place to its share of the sampled threads' time."""


def share_of(shares: Shares, *kinds: PlaceKind) -> float:
    return sum(share for place, share in shares.items() if place.kind in kinds)


def normalized(amounts: Iterable[Mapping[Place, float]]) -> Shares:
    sums: dict[Place, float] = defaultdict(float)
    for each in amounts:
        for place, amount in each.items():
            sums[place] += amount
    total = sum(sums.values())
    return {place: amount / total for place, amount in sums.items() if amount}


def by_line(places: Shares) -> dict[Frame | None, float]:
    """Adds up the shares for each line of the job's code, and puts the most sampled line first."""
    lines: dict[Frame | None, float] = defaultdict(float)
    for place, share in places.items():
        lines[place.frame] += share
    return dict(sorted(lines.items(), key=lambda item: -item[1]))


def only(places: Shares, kinds: Collection[PlaceKind]) -> dict[Place, float]:
    return {place: share for place, share in places.items() if place.kind in kinds}


def line_closest_to(places: Shares, share: float) -> Frame | None:
    lines = by_line(places)
    return min(lines, key=lambda frame: abs(lines[frame] - share), default=None)


def without_line(places: Shares, frame: Frame | None) -> dict[Place, float]:
    return {place: share for place, share in places.items() if place.frame != frame}


def without_a_hidden_wait(main: Shares, busy: float) -> Shares:
    """Returns the places without the line that probably just waits for the GPU, as `if loss > limit:` does.

    That line's share matches the busy time, of which the known waits for the GPU account for less than half.
    """
    unclear, unaccounted = only(main, UNCLEAR), busy - share_of(main, *FOR_THE_GPU)
    if unaccounted < figures.MAJORITY * busy:
        return main
    # A line that names a library for the CPU is the least likely to be that wait.
    likely = only(unclear, set(UNCLEAR) - {PlaceKind.NUMERIC})
    for candidates in (likely, unclear):
        frame = line_closest_to(candidates, unaccounted)
        share = by_line(candidates).get(frame, 0)
        if abs(share - unaccounted) < min(share, 2 * figures.SAMPLING_ERROR):
            return without_line(main, frame)
    return main
