"""Written after the rules were settled, without sight of them."""

SCENARIOS = ()
