"""A real two-rank torch.distributed job over gloo. How its GPUs look during the collective is made up.

The ranks block for their GPUs, since two that spin would leave their workers no core.
"""

import itertools

from tests.lab.scenario import Job, Scenario

# With and without GPM. And as under gloo itself, where the GPU idles during the collective.
GPUS = {"hopper": ({}, {}), "older": ({"gpm": 0}, {}), "idling": ({}, {"collective_spins": False})}
# The causes of the two ranks, and what happens to the second.
FAULTS = {
    "healthy": ("none", "none", {}),
    "slowed": ("straggler", "cpu_loader", {"decode_ms": 120}),
    "stopped": ("hang", "no_work", {"stops": True}),
}


def two_ranks(name, kind, causes, then, client=False, faults=None):
    gpu, settings = GPUS[kind]
    settings = settings | {"workers": 1, "spin": False, "client": client, "read": "direct" if faults else None}
    return Scenario(
        f"ranks_{name}_{kind}{'_with_client' * client}",
        Job(causes[0], settings | {"rank": 0}, gpu=gpu),
        Job(causes[1], settings | {"rank": 1}, then, faults or {}, gpu=gpu),
    )


SCENARIOS = (
    *(
        two_ranks(name, kind, causes, then, client)
        for (name, (*causes, then)), kind, client in itertools.product(FAULTS.items(), GPUS, (False, True))
        if name != "healthy" or client == (kind == "hopper")
    ),
    two_ranks("slowed_mildly", "hopper", ("straggler", "cpu_loader"), {"decode_ms": 68}),
    two_ranks("read_limit", "older", ("straggler", "storage_read"), {}, faults={"read_mib_per_second": 30}),
    two_ranks("sleeping", "idling", ("straggler", "application"), {"main_sleep_ms": 70}),
)
