from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    """One job on one stand-in GPU."""

    cause: str
    """The true cause after the onset; `none` for a healthy job."""
    settings: dict = field(default_factory=dict)
    """See DEFAULTS in job.py."""
    then: dict = field(default_factory=dict)
    """Settings from the onset on."""
    faults: dict = field(default_factory=dict)
    """Methods of Rig with their argument, called at the onset."""
    made_up: dict = field(default_factory=dict)
    """Values of the stand-in GPU from the onset on. Such scenarios are scored apart."""
    gpu: dict = field(default_factory=dict)
    """Values of the stand-in GPU from the start."""
    patterns: tuple | None = None
    """If given, a pattern that is named must be one of these."""


class Scenario:
    def __init__(self, name, *jobs, unprivileged=False):
        self.name, self.jobs, self.unprivileged = name, jobs, unprivileged
        self.has_ranks = any("rank" in job.settings for job in jobs)
        self.is_made_up = any(job.made_up for job in jobs)
