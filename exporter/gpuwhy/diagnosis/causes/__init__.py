"""Holds the explainers, and the measures that the budget needs, by subsystem. No subsystem imports another."""
