"""Looks at the set-up once, and changes nothing."""
