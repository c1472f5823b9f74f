"""A Prometheus exporter for AI servers that says why the GPUs are waiting."""

__version__ = "0.1.0"
