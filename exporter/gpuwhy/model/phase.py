from enum import StrEnum


class Phase(StrEnum):
    """Names the part of its work that a job is in."""

    STARTING = "starting"
    TRAINING = "training"
    EVALUATING = "evaluating"
    SAVING = "saving"
