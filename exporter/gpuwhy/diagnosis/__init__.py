"""Says why each GPU waits. It is pure: it reads facts, and returns numbers rather than text."""
