"""Frozen, typed readings in base units. None is unknown and yields no series."""
