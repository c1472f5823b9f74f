"""Which driver, CUDA and GPU go together, from NVIDIA's compatibility guide and release notes."""

Version = tuple[int, ...]

DATE = "2026-12"
DRIVER_FOR_CUDA = {11: 450, 12: 525, 13: 580}
"""The oldest driver branch that runs any release of a major version."""
FIRST_CUDA: dict[Version, Version] = {
    (5, 0): (6, 5),
    (5, 2): (6, 5),
    (6, 0): (8, 0),
    (6, 1): (8, 0),
    (7, 0): (9, 0),
    (7, 5): (10, 0),
    (8, 0): (11, 0),
    (8, 6): (11, 1),
    (8, 7): (11, 4),
    (8, 9): (11, 8),
    (9, 0): (11, 8),
    (10, 0): (12, 8),
    (10, 3): (12, 9),
    (11, 0): (13, 0),
    (12, 0): (12, 8),
    (12, 1): (12, 9),
}
"""By compute capability, the first release that compiles for it."""
OLDEST_GPU: dict[int, Version] = {11: (3, 5), 12: (5, 0), 13: (7, 5)}
"""The lowest compute capability that a major version still serves."""
