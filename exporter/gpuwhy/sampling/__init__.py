"""Owns the threads, the NVML child process, staleness and the window."""
