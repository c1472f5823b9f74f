"""Pure: one cause for each GPU, with its evidence, and the time that it cost."""
