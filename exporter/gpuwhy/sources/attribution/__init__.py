"""Whose job a process is, and who has been given a GPU. Nothing here needs credentials."""
