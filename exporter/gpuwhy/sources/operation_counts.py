"""Holds the totals that the sources for NFS, Lustre and Ceph add up from a client's statistics."""

from collections import Counter

from gpuwhy.model.metric import Breakdown

Counts = Counter[tuple[str, str]]
"""Maps a quantity, such as `calls` or `bytes`, and an operation to a total."""


def by_operation(counts: Counts, quantity: str, divisor: int = 1) -> Breakdown:
    return {operation: count / divisor for (each, operation), count in counts.items() if each == quantity}
