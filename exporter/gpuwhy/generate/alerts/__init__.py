"""Prometheus alert rules, one module per rule group."""
