"""Renders dashboards through the Grafana SDK, and mends its defaults once."""

import warnings

with warnings.catch_warnings():
    # It points to the v2 model, which Grafana 11 cannot read.
    warnings.simplefilter("ignore", DeprecationWarning)
    import grafana_foundation_sdk.builders.dashboard  # noqa: F401
