"""Tests one path with its usual tool, and judges the result."""
