"""Raw readings on disk, so that today's logic can run on yesterday's machine."""
