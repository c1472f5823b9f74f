"""Picks the lines of a job's code that cost its GPU time.

The line that is sampled most often is seldom the cause, since it only waits while the GPU works. Throughout, `idle` is
the GPU's idle share while the stacks were sampled, or None if that is not known.
"""

from collections import defaultdict
from collections.abc import Collection

from gpuwhy.model.stacks import Frame
from gpuwhy.signals import figures
from gpuwhy.signals.places import Place, PlaceKind
from gpuwhy.signals.stacks import Shares, share_of

COMPUTING = (
    PlaceKind.GC,
    PlaceKind.EMPTY_CACHE,
    PlaceKind.COMPILE,
    PlaceKind.SAVE,
    PlaceKind.FILES,
    PlaceKind.HOST,
    PlaceKind.CONDITION,
)
WAITING = (PlaceKind.SLEEP, PlaceKind.LOCK, PlaceKind.NETWORK)
# Any of these may hide a wait for the GPU, as `if loss > limit:` and the call of a jitted function do.
UNCLEAR = (PlaceKind.PLAIN, PlaceKind.TENSORS, PlaceKind.TO_LIST, PlaceKind.UNREAD, PlaceKind.NUMERIC)
_FOR_THE_GPU = (PlaceKind.MODEL, PlaceKind.SYNC, PlaceKind.REPEATED_SYNC, PlaceKind.COPY)


def least_to_blame(idle: float | None) -> float:
    """Returns the share of a thread's time that lines must take together to be blamed.

    That is about half of the GPU's idle share, or about half of all time if there is no GPU to compare with.
    """
    return max(figures.ENOUGH_TO_BLAME * (1 if idle is None else idle), figures.SAMPLING_ERROR)


def host_work(main: Shares, idle: float | None) -> Shares:
    """Returns the places in which the main thread computes while the GPU idles, or none if they take too little time.

    Work on the host comes first. Waits for the GPU are blamed only if nothing else is, and only if they are repeated
    within a step, or take longer than the GPU is busy.
    """
    least = least_to_blame(idle)
    work = _only(main, COMPUTING) | without_a_hidden_wait(main, idle)
    # Most of what freeing the cache costs falls on the next forward pass, which must allocate again.
    if sum(work.values()) >= least or share_of(main, PlaceKind.EMPTY_CACHE) >= figures.SAMPLING_ERROR:
        return work
    if idle is None:
        return {}
    if share_of(main, PlaceKind.REPEATED_SYNC) >= least:
        return _only(main, [PlaceKind.REPEATED_SYNC])
    if share_of(main, PlaceKind.SYNC) - (1 - idle) >= least:
        syncs = _only(main, [PlaceKind.SYNC])
        return _without(syncs, _line_closest_to(syncs, 1 - idle - share_of(main, PlaceKind.MODEL))) or syncs
    return {}


def waits(shares: Shares, kinds: Collection[PlaceKind], least: float, unclear: Shares) -> Shares:
    """Returns the places of these kinds if together they take the `least` share of the time.

    A wait inside C code leaves no frame that shows its kind. So if they fall short, lines that could hide such a wait
    count too, and the most sampled lines are taken until they reach that share. Failing that, it returns none.
    """
    if sum((marked := _only(shares, kinds)).values()) >= least:
        return marked
    possible, lines, total = _only(shares, {*kinds, PlaceKind.HOST, PlaceKind.FILES}) | dict(unclear), set(), 0.0
    for frame, share in by_line(possible).items():
        lines.add(frame)
        if (total := total + share) >= least:
            return {place: each for place, each in possible.items() if place.frame in lines}
    return {}


def without_a_hidden_wait(main: Shares, idle: float | None) -> dict[Place, float]:
    """Returns the places of an unclear kind, without the line that probably just waits for the GPU.

    That is a line whose share matches the part of the GPU's busy time which no known wait for the GPU accounts for.
    """
    unclear = _only(main, UNCLEAR)
    if idle is None:
        return unclear
    unaccounted = 1 - idle - share_of(main, *_FOR_THE_GPU)
    # A line that names a library for the CPU is the least likely to be that wait.
    for candidates in (_only(unclear, set(UNCLEAR) - {PlaceKind.NUMERIC}), unclear):
        frame = _line_closest_to(candidates, unaccounted)
        if abs((share := by_line(candidates).get(frame, 0)) - unaccounted) < min(share, 2 * figures.SAMPLING_ERROR):
            return _without(unclear, frame)
    return unclear


def by_line(shares: Shares) -> dict[Frame | None, float]:
    """Adds up the shares for each line of the job's code, and puts the most sampled line first."""
    lines: dict[Frame | None, float] = defaultdict(float)
    for place, share in shares.items():
        lines[place.frame] += share
    return dict(sorted(lines.items(), key=lambda item: -item[1]))


def _line_closest_to(shares: Shares, busy: float) -> Frame | None:
    """Returns the line whose share is closest to this busy share, and so is the likeliest to wait for the GPU."""
    lines = by_line(shares)
    return min(lines, key=lambda frame: abs(lines[frame] - busy), default=None)


def _only(shares: Shares, kinds: Collection[PlaceKind]) -> dict[Place, float]:
    return {place: share for place, share in shares.items() if place.kind in kinds}


def _without(shares: Shares, frame: Frame | None) -> dict[Place, float]:
    return {place: share for place, share in shares.items() if place.frame != frame}
