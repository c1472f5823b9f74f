"""Wires sampling, the diagnosis and the outputs together, and owns the loop."""
