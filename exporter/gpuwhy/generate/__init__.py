"""Alert rules, dashboards and the reference, all derived from the thresholds and the metric declarations."""
