"""A job's threads, cgroup and network namespace."""
