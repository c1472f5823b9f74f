"""One module per kernel or driver interface: a small reader and a pure parser."""
