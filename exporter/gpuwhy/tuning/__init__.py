"""One-shot tools for the tuning loop: audit the set-up, test one path, compare before with after."""
