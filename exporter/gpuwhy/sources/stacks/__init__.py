"""Python stacks from outside a job. All of this runs in a short-lived child, since the job controls what it reads."""
