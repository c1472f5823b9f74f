"""Pure: rates and ratios over the window."""
