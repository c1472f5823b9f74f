"""The metrics endpoints of other programs, at the addresses that the config names and no others."""
