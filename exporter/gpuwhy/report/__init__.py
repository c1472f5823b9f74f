"""Verdicts as sentences, JSON and metrics. No decision reads what is written here."""
